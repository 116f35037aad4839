# make            the programs in build/bin, the lookup library in build/lib, and beside it
#                 the CUDA backend if nvcc is found (NVCC= leaves it out)
# make demo       finds the fastest plan for datasets/, verifies it, and answers a question with it
# make test       the tests, of which PYTEST_FLAGS may choose; `make unit` runs those in C alone
# make test-slow  the slow ones: real models, the manual's commands, installing, and injected faults
# make sanitize   the tests under AddressSanitizer and UndefinedBehaviorSanitizer; `make sanitize-parsers` only
#                 replays the fuzz targets there
# make faults     interrupts every stage at every write, sync, rename and allocation
# make fuzz       runs each of FUZZ_TARGETS (default: all) for FUZZ_SECONDS
# make lint       formatting and static analysis; `make format` mends the formatting
# make reference  writes the flags of docs/reference.md from the programs
# make gpu-check  parity and timings on a GPU; needs only a C compiler and the CUDA toolkit
#                 `make stand-in-check` runs that parity on the host's stand-in for a GPU
# make arm-check  cross-compiles for 64-bit ARM, and runs the kernels' and the engine's tests under qemu-user
# make deps       installs the Debian packages that are missing
# make install    into PREFIX, under DESTDIR. For a wheel, `pip wheel .` calls this file

BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
VENV ?= build/venv
PYTEST_FLAGS ?= -m 'not slow'
FUZZ_SECONDS ?= 600
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
CUDA_ARCHITECTURES ?= 80 90
# How far clang-tidy's analyzer follows the paths of each function. This is its own default.
ANALYZER_NODES ?= 225000
OBJCOPY ?= objcopy
VERSION := $(shell sed -n 's/.*MLPC_VERSION "\(.*\)"/\1/p' base/status.h)

LOOKUP_PACKAGES := libcjson libcrypto libzip libdeflate
PACKAGES := $(LOOKUP_PACKAGES) hdf5 zlib libzstd libcurl libpcre2-8 libutf8proc libpng libjpeg libexif openblas \
            lapacke libmicrohttpd
package_flags = $(shell pkg-config $(1) $(2) 2>/dev/null)
PACKAGE_INCLUDES := $(patsubst -I%,-isystem %,$(call package_flags,--cflags,$(PACKAGES)))
LOOKUP_LIBRARIES := $(call package_flags,--libs,$(LOOKUP_PACKAGES)) -lm
LIBRARIES := $(call package_flags,--libs,$(PACKAGES)) -lcsv -lm

# No contraction: a row's result must not depend on which loop the compiler put it in.
LANGUAGE := -std=c11 -D_GNU_SOURCE -pthread -fopenmp-simd -ffp-contract=off -fno-math-errno -I. $(PACKAGE_INCLUDES)
WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes \
            -Wformat=2 -Wvla $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all \
              -fno-omit-frame-pointer)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(SANITIZERS) -fPIC -fvisibility=hidden -ffunction-sections $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(SANITIZERS) $(CFLAGS) -Wl,--as-needed $(LDFLAGS)
# Where programs and the lookup library find the CUDA backend.
OWN_LIBRARIES := -Wl,-rpath,'$$ORIGIN/../lib'

# nvcc is asked where it lives, since it may be reached through a script.
CUDA_HOME := $(if $(NVCC),$(realpath $(shell $(NVCC) --dryrun -E -x cu /dev/null 2>&1 | sed -n '/_HERE_=/{s/.*=//p;q}')/..))
CUDA_LIB := $(firstword $(wildcard $(CUDA_HOME)/lib64 $(CUDA_HOME)/lib) $(CUDA_HOME))
# The newest architecture's PTX serves later GPUs.
NVCC_FLAGS := -O3 -I. -fmad=false -Xptxas --warn-on-spills -Xcompiler -fPIC,-fvisibility=hidden,-Wall,-Wextra \
              $(if $(WERROR),-Werror all-warnings -Xcompiler -Werror) \
              $(foreach number,$(CUDA_ARCHITECTURES),-gencode arch=compute_$(number),code=sm_$(number)) \
              $(foreach number,$(lastword $(CUDA_ARCHITECTURES)),-gencode arch=compute_$(number),code=compute_$(number))
# The second place is where PyTorch keeps these libraries, as seen from within a wheel.
CUDA_LIBRARIES := -L$(CUDA_LIB) -Wl,-rpath,$(CUDA_LIB) -Wl,-rpath,'$$ORIGIN/../../../nvidia/cu13/lib' \
                  -lcudart -lcublas -lcusolver -lm
STAND_IN_FLAGS := -Itests/stand_in
STAND_IN_KERNEL_FLAGS := $(STAND_IN_FLAGS) -x c -include device_code.h -fno-strict-aliasing

# Only these files get wider instructions, and they run only where the CPU has them.
MACHINE := $(shell $(CC) -dumpmachine 2>/dev/null)
ifneq ($(findstring x86_64,$(MACHINE)),)
isa_flags = $(if $(filter kernels/avx2/%,$(1)),-mavx2 -mfma -mf16c) \
            $(if $(filter kernels/avx512/%,$(1)),-mavx512f -mavx512bw) \
            $(if $(filter kernels/avx512/extensions.c,$(1)),-mavx512vnni -mavx512bf16)
else ifneq ($(findstring aarch64,$(MACHINE)),)
isa_flags = $(if $(filter kernels/neon/dotprod.c,$(1)),-march=armv8.2-a+dotprod)
endif

FOLDERS := base formats hub documents command kernels text model prompts engine runtime collect fit verify quantise pack \
           distill pipeline report server bridge cli
CUDA_SOURCES := $(wildcard kernels/cuda/*.c distill/cuda/*.c)
KERNEL_SOURCES := $(wildcard kernels/cuda/device/*.cu distill/cuda/*.cu)
SOURCES := $(sort $(foreach folder,$(FOLDERS),$(wildcard $(folder)/*.c $(folder)/*/*.c)))
SOURCES := $(filter-out $(CUDA_SOURCES),$(SOURCES))
LOOKUP_SOURCES := $(addprefix base/,buffer.c dtype.c error.c files.c folders.c hash.c layers.c limits.c paths.c pool.c size.c) \
                  $(addprefix formats/,arrays.c json.c npz.c regions.c safetensors.c stamp.c) \
                  $(wildcard formats/cache/*.c kernels/avx*/*.c kernels/neon/*.c) \
                  $(addprefix kernels/,device.c panels.c parity/run.c reference/kernels.c select.c) \
                  $(addprefix runtime/,cuda_table.c lookup.c parity.c predict.c route.c table.c)
BACKEND_BASE_SOURCES := $(addprefix base/,dtype.c error.c pool.c progress.c threads.c) \
                        $(addprefix kernels/,panels.c weight_types.c)
CHECK_OWN_SOURCES := $(wildcard bench/gpu/*.c)
CHECK_SOURCES := $(CHECK_OWN_SOURCES) \
                 $(addprefix base/,buffer.c dtype.c error.c limits.c parallel.c paths.c pool.c progress.c size.c \
                                   threads.c) \
                 $(filter-out kernels/choice.c kernels/blas.c,$(filter kernels/%,$(SOURCES))) \
                 $(addprefix model/,attention.c delta_net.c engram.c forward.c sequence.c) \
                 $(addprefix distill/,host_steps.c parity.c recurrence.c) \
                 $(addprefix runtime/,parity.c predict.c resident.c route.c) \
                 $(addprefix fit/,batches.c draw.c eigen.c kmeans.c layer.c moments.c plan.c region.c \
                                  regression.c router.c support.c)
objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(1)))

PROGRAMS := $(BUILD)/bin/mlp-cache $(addprefix $(BUILD)/bin/mlp-cache-,collect fit pack verify)
TOOLKIT := $(BUILD)/obj/toolkit.a
SONAME := libmlpcache.so.0
LOOKUP := $(addprefix $(BUILD)/lib/,libmlpcache.a libmlpcache.so $(SONAME)) $(BUILD)/include/mlp_cache.h
BACKEND := $(if $(NVCC),$(BUILD)/lib/libmlpcache-cuda.so)
BRIDGE := $(BUILD)/lib/libmlpcache-python.so
GPU_CHECK := $(BUILD)/bench/gpu-check

TEST_SOURCES := $(wildcard tests/*/*.c) $(CHECK_OWN_SOURCES)
STAND_IN := $(BUILD)/tests/libstand-in.so
FAULT_INJECTOR := $(BUILD)/tests/libfault-injector.so
CONCURRENT := $(BUILD)/tests/runtime/concurrent_lookups
FUZZ_OBJECTS := $(call objects,$(filter-out %/main.c %/replay.c,$(wildcard tests/fuzz/*.c)))
FUZZ_WRAPS := -Wl,--wrap=mlpc_digest_equal -Wl,--wrap=fsync
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/*/test_*.c))
TEST_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))
TEST_SUPPORT := $(call objects,$(wildcard tests/support/*.c) $(addprefix emulated/,$(wildcard kernels/avx512/*.c)))
HEADERS := $(foreach folder,$(FOLDERS) bench tests,$(wildcard $(folder)/*.h $(folder)/*/*.h)) \
           $(wildcard kernels/cuda/device/*.cuh)
LINTED := $(SOURCES) $(CUDA_SOURCES) $(KERNEL_SOURCES) $(TEST_SOURCES) examples/embed.c

# Targets that install packages go on in a second make, which then finds them, on every core.
AGAIN = $(MAKE) --no-print-directory $(if $(findstring -j,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: all test-programs deps demo gpu-check stand-in-check arm-check test test-slow unit sanitize sanitize-parsers faults fuzz lint \
        lint-python tidy format reference install wheel-files clean packages
.SECONDARY:
.DELETE_ON_ERROR:

all: $(PROGRAMS) $(LOOKUP) $(BRIDGE) $(BACKEND)

packages:
ifneq ($(MAKECMDGOALS),gpu-check)
	@pkg-config --print-errors --exists $(PACKAGES) && $(CC) $(CPPFLAGS) -include csv.h -E -x c /dev/null >/dev/null || \
	    { scripts/deps.sh --advise build; exit 1; }
endif

$(BUILD)/obj/%.o: %.c Makefile | packages
	@mkdir -p $(@D)
	@echo "  CC    $<"
	@$(COMPILE) $(call isa_flags,$<) $(if $(filter $(CUDA_SOURCES),$<),-isystem $(CUDA_HOME)/include) -c $< -o $@

$(BUILD)/obj/%.o: %.cu Makefile
	@mkdir -p $(@D)
	@echo "  NVCC  $<"
	@$(NVCC) $(NVCC_FLAGS) -MMD -MP -c $< -o $@

# Its text is assembled into the program.
$(BUILD)/obj/distill/describe.o: distill/modeling_allgdn.py

# It includes the header as it is installed.
$(BUILD)/obj/examples/embed.o $(BUILD)/tidy/examples/embed.c.ok: private LANGUAGE += -Iruntime

# The CUDA backend again, kernels and all, for the host.
$(BUILD)/obj/stand_in/%.o: %.c Makefile | packages
	@mkdir -p $(@D)
	@echo "  CC    $< (stand-in)"
	@$(COMPILE) $(STAND_IN_FLAGS) -c $< -o $@

$(BUILD)/obj/stand_in/%.o: %.cu Makefile | packages
	@mkdir -p $(@D)
	@echo "  CC    $< (stand-in)"
	@$(COMPILE) $(STAND_IN_KERNEL_FLAGS) -c $< -o $@

# The AVX-512 sources again, on plain C. Their 64-byte vectors never cross a library boundary, so
# the note on their ABI does not apply.
$(BUILD)/obj/emulated/%.o: %.c tests/emulation/immintrin.h Makefile | packages
	@mkdir -p $(@D)
	@echo "  CC    $< (emulated)"
	@$(CC) $(LANGUAGE) $(SANITIZERS) -isystem tests/emulation -Wno-psabi -Og -MMD -MP -c $< -o $@

$(TOOLKIT): $(call objects,$(filter-out %/main.c bridge/% cli/%,$(SOURCES)))
$(BUILD)/lib/libmlpcache.a: $(BUILD)/obj/libmlpcache.o
$(TOOLKIT) $(BUILD)/lib/libmlpcache.a:
	@mkdir -p $(@D) && rm -f $@
	@$(AR) qcs $@ $^

# One object, so that the static library too exports only what the header declares.
$(BUILD)/obj/libmlpcache.o: $(call objects,$(LOOKUP_SOURCES))
	@$(CC) -r -nostdlib $^ -o $@
	@$(OBJCOPY) --localize-hidden $@

$(BUILD)/lib/$(SONAME): $(call objects,$(LOOKUP_SOURCES))
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) -shared -Wl,-soname,$(SONAME) -Wl,-z,defs $(OWN_LIBRARIES) $^ $(LOOKUP_LIBRARIES) -o $@

# The thread pool outlives its callers, so no library that has it may be unloaded.
$(BRIDGE): $(call objects,$(filter bridge/%,$(SOURCES)) runtime/cuda_table.c) $(TOOLKIT)
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) -shared -pthread -Wl,-z,nodelete -Wl,-z,defs -Wl,--gc-sections $(OWN_LIBRARIES) $^ $(LIBRARIES) -o $@

define link_backend
@mkdir -p $(@D)
@echo "  LINK  $@"
@$(LINK) -shared -pthread -Wl,-z,nodelete -Wl,-z,defs $^ $(1) -o $@
endef

$(BUILD)/lib/libmlpcache-cuda.so: $(call objects,$(CUDA_SOURCES) $(KERNEL_SOURCES) $(BACKEND_BASE_SOURCES))
	$(call link_backend,$(CUDA_LIBRARIES) -lstdc++)

$(STAND_IN): $(call objects,$(addprefix stand_in/,$(CUDA_SOURCES) $(KERNEL_SOURCES)) \
                            $(wildcard tests/stand_in/*.c) $(BACKEND_BASE_SOURCES))
	$(call link_backend,$(LIBRARIES))

$(GPU_CHECK): $(call objects,$(CHECK_SOURCES))
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) -pthread $(OWN_LIBRARIES) $^ -lm -o $@

$(BUILD)/lib/libmlpcache.so: $(BUILD)/lib/$(SONAME)
	@ln -sf $(SONAME) $@

# The installed header stands alone: the status codes are written into it.
$(BUILD)/include/mlp_cache.h: runtime/mlp_cache.h base/status.h
	@mkdir -p $(@D)
	@sed -e '/#include ".*status.h"/{r base/status.h' -e 'd;}' $< > $@

define link_program
@mkdir -p $(@D)
@echo "  LINK  $@"
@$(LINK) -pthread $(OWN_LIBRARIES) $^ $(LIBRARIES) $(1) -o $@
endef

$(BUILD)/bin/mlp-cache: $(call objects,$(filter cli/%,$(SOURCES))) $(TOOLKIT)
	$(link_program)

$(BUILD)/bin/mlp-cache-%: $(BUILD)/obj/%/main.o $(TOOLKIT)
	$(link_program)

$(TEST_TOOLS): $(BUILD)/%: $(BUILD)/obj/%.o $(TOOLKIT)
	$(link_program)

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(TEST_SUPPORT) $(TOOLKIT)
	$(call link_program,-lcmocka)

$(BUILD)/tests/fuzz/replay: $(BUILD)/obj/tests/fuzz/replay.o $(FUZZ_OBJECTS) $(TOOLKIT)
	$(call link_program,$(FUZZ_WRAPS))

$(BUILD)/tests/fuzz/fuzzer: $(FUZZ_OBJECTS) $(TOOLKIT)
	$(call link_program,$(FUZZ_WRAPS) -fsanitize=fuzzer)

# ThreadSanitizer cannot join the others, so it has objects of its own.
$(BUILD)/obj/threads/%.o: %.c Makefile | packages
	@mkdir -p $(@D)
	@echo "  CC    $< (threads)"
	@$(CC) $(LANGUAGE) -fsanitize=thread -O1 -g1 $(call isa_flags,$<) -MMD -MP -c $< -o $@

$(CONCURRENT): $(call objects,$(addprefix $(if $(SANITIZE),threads/),tests/runtime/concurrent_lookups.c $(LOOKUP_SOURCES)))
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(CC) $(if $(SANITIZE),-fsanitize=thread) -pthread $^ $(LOOKUP_LIBRARIES) -o $@

$(FAULT_INJECTOR): tests/faults/fault_injector.c Makefile
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(CC) $(LANGUAGE) $(WARNINGS) -O1 -U_FORTIFY_SOURCE -fPIC -shared $< -o $@

test-programs: all $(UNIT_TESTS) $(TEST_TOOLS) $(STAND_IN) $(GPU_CHECK) $(FAULT_INJECTOR) $(CONCURRENT) \
               $(BUILD)/tests/fuzz/replay

gpu-check: $(GPU_CHECK) $(BACKEND)
	@test -n "$(NVCC)" || { echo "No nvcc was found; install the CUDA toolkit, or set NVCC." >&2; exit 1; }
	$(GPU_CHECK)

stand-in-check: $(GPU_CHECK) $(STAND_IN)
	MLP_CACHE_CUDA_LIBRARY=$(STAND_IN) $(GPU_CHECK) --parity

arm-check:
	@scripts/deps.sh arm
	@+scripts/check_arm.sh $(BUILD)/arm $(AGAIN)

deps:
	@scripts/deps.sh build

demo: deps
	@+$(AGAIN) all
	@scripts/demo.sh $(BUILD)

.PHONY: $(UNIT_TESTS:%=%.run)
unit: $(UNIT_TESTS:%=%.run)

$(UNIT_TESTS:%=%.run): %.run: %
	@CUDA_VISIBLE_DEVICES= $<

test:
	@scripts/deps.sh build test
	@scripts/venv.sh $(VENV) tests/requirements.txt
	@+$(AGAIN) --output-sync --keep-going test-programs unit
	MLP_CACHE_BUILD=$(BUILD) MLP_CACHE_SANITIZE=$(SANITIZE) $(VENV)/bin/python -m pytest -q \
	    -n logical --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(PYTEST_FLAGS)

test-slow:
	@scripts/venv.sh $(VENV) tests/server/requirements.txt
	@+$(AGAIN) test PYTEST_FLAGS="-m slow"

# This is also the build without nvcc.
sanitize:
	@+$(AGAIN) test SANITIZE=1 NVCC= BUILD=$(BUILD)/sanitize CFLAGS="-O1 -g1"

sanitize-parsers:
	@scripts/venv.sh $(VENV) tests/requirements.txt
	@+$(AGAIN) $(BUILD)/sanitize/tests/fuzz/replay SANITIZE=1 NVCC= BUILD=$(BUILD)/sanitize CFLAGS="-O1 -g1"
	MLP_CACHE_BUILD=$(BUILD)/sanitize MLP_CACHE_SANITIZE=1 $(VENV)/bin/python -m pytest -q -n 2 tests/fuzz

faults:
	@+MLP_CACHE_ALL_FAULTS=1 $(AGAIN) test PYTEST_FLAGS="--dist load tests/faults"

fuzz:
	@scripts/deps.sh build test fuzz
	@scripts/venv.sh $(VENV) tests/requirements.txt
	@+$(AGAIN) $(BUILD)/fuzz/tests/fuzz/fuzzer BUILD=$(BUILD)/fuzz CC=clang SANITIZE=1 NVCC= \
	    CFLAGS="-O1 -g1 -w -fsanitize=fuzzer-no-link"
	PYTHONPATH=tests $(VENV)/bin/python tests/fuzz/stage.py $(BUILD)/fuzz/tests/fuzz/fuzzer \
	    $(BUILD)/fuzz/work $(FUZZ_SECONDS) $(FUZZ_TARGETS)

lint:
	@scripts/deps.sh build test lint
	@clang-format --dry-run --Werror $(LINTED) $(HEADERS)
	shellcheck scripts/*.sh packaging/*.sh .ci/run
	shellcheck --shell bash packaging/completion.bash
	@+$(AGAIN) lint-python test-programs tidy WERROR=1 BUILD=$(BUILD)/lint

lint-python:
	@scripts/venv.sh $(VENV) tests/requirements.txt
	@scripts/venv.sh $(VENV) scripts/lint-requirements.txt
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy bench datasets distill packaging/wheel_backend.py python scripts

tidy: $(patsubst %,$(BUILD)/tidy/%.ok,$(LINTED))

define run_tidy
@echo "  TIDY  $<"
@mkdir -p $(@D)
@clang-tidy --quiet $< -- $(LANGUAGE) $(1) -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES) \
    > $@.log 2>&1 || { cat $@.log; exit 1; }
@mv $@.log $@
endef

# The object stands for the source and every header that it includes.
$(BUILD)/tidy/%.c.ok: %.c $(BUILD)/obj/%.o .clang-tidy
	$(call run_tidy,$(call isa_flags,$<))

$(CUDA_SOURCES:%=$(BUILD)/tidy/%.ok): $(BUILD)/tidy/%.c.ok: %.c $(BUILD)/obj/stand_in/%.o .clang-tidy
	$(call run_tidy,$(STAND_IN_FLAGS))

$(BUILD)/tidy/%.cu.ok: %.cu $(BUILD)/obj/stand_in/%.o .clang-tidy
	$(call run_tidy,$(STAND_IN_KERNEL_FLAGS))

reference: $(PROGRAMS)
	python3 scripts/reference.py $<

format:
	@scripts/venv.sh $(VENV) scripts/lint-requirements.txt
	@clang-format -i $(LINTED) $(HEADERS)
	$(VENV)/bin/ruff format .

$(BUILD)/mlpcache.pc: packaging/mlpcache.pc.in base/status.h Makefile
	@sed -e 's/@VERSION@/$(VERSION)/' -e 's|@LIBRARIES@|$(LOOKUP_LIBRARIES) -ldl|' $< > $@

$(BUILD)/man/mlp-cache.1: packaging/manual.sh $(PROGRAMS)
	@$< $(BUILD)/bin/mlp-cache $(@D)

# $(call put,MODE,FILES,FOLDER)
put = install -d "$(DESTDIR)$(PREFIX)/$(3)" && install -m $(1) $(2) "$(DESTDIR)$(PREFIX)/$(3)"
COMPLETIONS = $(DESTDIR)$(PREFIX)/share/bash-completion/completions

install: $(PROGRAMS) $(LOOKUP) $(BACKEND) $(BUILD)/mlpcache.pc $(BUILD)/man/mlp-cache.1
	$(call put,755,$(PROGRAMS),bin)
	$(call put,644,$(BUILD)/lib/libmlpcache.a $(BUILD)/lib/$(SONAME) $(BACKEND),lib)
	ln -sf $(SONAME) "$(DESTDIR)$(PREFIX)/lib/libmlpcache.so"
	$(call put,644,$(BUILD)/mlpcache.pc,lib/pkgconfig)
	$(call put,644,$(BUILD)/include/mlp_cache.h,include)
	$(call put,644,$(BUILD)/man/*.1,share/man/man1)
	$(call put,644,examples/embed.c,share/mlp-cache/examples)
	cp -R workflow "$(DESTDIR)$(PREFIX)/share/mlp-cache"
	install -D -m 644 packaging/completion.bash "$(COMPLETIONS)/mlp-cache"
	for name in $(filter mlp-cache-%,$(notdir $(PROGRAMS))); do ln -sf mlp-cache "$(COMPLETIONS)/$$name"; done

# What packaging/wheel_backend.py puts into the package.
wheel-files: override PREFIX :=
wheel-files: $(PROGRAMS) $(BRIDGE) $(BACKEND)
	$(call put,755 -s,$(PROGRAMS),bin)
	$(call put,755 -s,$(BRIDGE) $(BACKEND),lib)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
