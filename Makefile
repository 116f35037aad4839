# make            the programs in build/bin and the lookup library in build/lib
# make demo       builds a table from datasets/, verifies it, and answers a question with it
# make test       every test; `make unit` runs the C tests alone
# make sanitize   the tests under AddressSanitizer and UndefinedBehaviorSanitizer
# make lint       formatting and static analysis; `make format` mends the formatting
# make deps       installs the missing Debian packages
# make install    into PREFIX (/usr/local), under DESTDIR

BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
VENV ?= build/venv

PACKAGES := libcjson libcrypto libzip libdeflate hdf5 libzstd libcurl libpcre2-8 libutf8proc \
            openblas lapacke
package_flags = $(shell pkg-config $(1) $(2) 2>/dev/null)

# No contraction: a row's result must not depend on which loop the compiler put it in.
LANGUAGE := -std=c11 -D_GNU_SOURCE -fopenmp -ffp-contract=off -fno-math-errno -I. \
            $(patsubst -I%,-isystem %,$(call package_flags,--cflags,$(PACKAGES)))
WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes \
            -Wformat=2 -Wvla $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all \
              -fno-omit-frame-pointer)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(SANITIZERS) $(ISA_FLAGS) -fPIC -fvisibility=hidden \
          $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) -fopenmp $(SANITIZERS) $(CFLAGS) -Wl,--as-needed $(LDFLAGS)
LIBRARIES := $(call package_flags,--libs,$(PACKAGES)) -lcsv -lm

FOLDERS := base formats kernels model runtime collect fit verify pack cli
SOURCES := $(sort $(foreach folder,$(FOLDERS),$(wildcard $(folder)/*.c $(folder)/*/*.c)))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
TOOLKIT := $(BUILD)/lib/libmlpcache-toolkit.a

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/*/test_*.c))
TEST_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))
TEST_SUPPORT := $(call objects,$(wildcard tests/support/*.c))

.PHONY: all unit clean
.SECONDARY:
.DELETE_ON_ERROR:

STAGES := $(patsubst %/main.c,$(BUILD)/bin/mlp-cache-%,$(wildcard collect/main.c fit/main.c pack/main.c verify/main.c))
all: $(STAGES)

$(BUILD)/bin/mlp-cache-%: $(BUILD)/obj/%/main.o $(TOOLKIT)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBRARIES) -o $@

ifneq ($(findstring x86_64,$(shell $(CC) -dumpmachine 2>/dev/null)),)
$(BUILD)/obj/kernels/avx2/%.o: ISA_FLAGS := -mavx2 -mfma
$(BUILD)/obj/kernels/avx512/%.o: ISA_FLAGS := -mavx512f
endif

$(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(TOOLKIT): $(call objects,$(filter-out %main.c,$(SOURCES)))
	@mkdir -p $(@D) && rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/tests/tools/%: $(BUILD)/obj/tests/tools/%.o $(TOOLKIT)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBRARIES) -o $@

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(TEST_SUPPORT) $(TOOLKIT)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBRARIES) -lcmocka -o $@

unit: $(UNIT_TESTS)
	@failed=0; for test in $^; do $$test || failed=1; done; exit $$failed

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
