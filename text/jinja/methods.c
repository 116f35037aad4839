/* The methods of Python's strings, lists and dicts, and of Jinja's loops. */
#include <utf8proc.h>

#include "text/jinja/library.h"
#include "text/tokenizer/unicode.h"

/* Strings */

/* Markup's own methods escape their arguments, and give markup. */
static jinja_text plain(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    if (self.is_markup) {
        JINJA_UNSUPPORTED(run, "%s on a string that is marked safe", given->function->name);
    }
    return self.text;
}

static jinja_text text_argument(jinja_run *run, const jinja_arguments *given, size_t index) {
    return mlpc_jinja_need_text(run, given->function->name, given->values.items[index]);
}

static jinja_value strip(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const bool has_characters = mlpc_jinja_is_given(given->values.items[0]);
    const jinja_text characters =
        has_characters ? text_argument(run, given, 0) : mlpc_jinja_literal("");
    self.text = mlpc_jinja_strip(run, self.text, has_characters ? &characters : NULL,
                                 given->function->option);
    return self;
}

static jinja_value change_case(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    self.text = mlpc_jinja_change_case(run, self.text, (jinja_case)given->function->option);
    return self;
}

static bool has_affix(jinja_run *run, jinja_text text, jinja_text affix, int end) {
    mlpc_jinja_spend_on_bytes(run, affix.size);
    const size_t first = end == JINJA_START ? 0 : text.size - affix.size;
    return affix.size <= text.size &&
           mlpc_jinja_same_text(mlpc_jinja_part(text, first, first + affix.size), affix);
}

/* The part between a search's second and third arguments, and the index at which it begins. False
 * if even an empty string cannot be found there. */
static bool searched_part(jinja_run *run, jinja_value self, const jinja_arguments *given,
                          jinja_text *part, int64_t *skipped) {
    const jinja_value *bounds = given->values.items + 1;
    *part = self.text;
    *skipped = 0;
    if (!mlpc_jinja_is_given(bounds[0]) && !mlpc_jinja_is_given(bounds[1])) {
        return true;
    }
    const int64_t count = (int64_t)mlpc_jinja_length(run, self);
    const int64_t start = mlpc_jinja_need_integer(run, given->function->name, bounds[0], 0);
    const int64_t stop = mlpc_jinja_need_integer(run, given->function->name, bounds[1], count);
    *skipped = start >= 0 ? start : start > -count ? start + count : 0;
    *part =
        mlpc_jinja_slice(run, self, (jinja_value[]){bounds[0], bounds[1], mlpc_jinja_none()}).text;
    return *skipped <= count && (*skipped == 0 || *skipped <= (stop < 0 ? stop + count : stop));
}

static jinja_value check_affix(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_value wanted = given->values.items[0];
    const jinja_list affixes =
        wanted.kind == JINJA_TUPLE ? *wanted.list : (jinja_list){given->values.items, 1, 0};
    jinja_text part;
    const bool is_inside = searched_part(run, self, given, &part, &(int64_t){0});
    bool found = false;
    for (size_t index = 0; index < affixes.count && !found; index++) {
        found = has_affix(run, part,
                          mlpc_jinja_need_text(run, given->function->name, affixes.items[index]),
                          given->function->option);
    }
    return mlpc_jinja_boolean(is_inside && found);
}

static jinja_value remove_affix(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_text text = plain(run, self, given);
    const jinja_text affix = text_argument(run, given, 0);
    const int end = given->function->option;
    const size_t cut = has_affix(run, text, affix, end) ? affix.size : 0;
    return mlpc_jinja_string(end == JINJA_START ? mlpc_jinja_part(text, cut, text.size)
                                                : mlpc_jinja_part(text, 0, text.size - cut));
}

static size_t find_from(jinja_run *run, jinja_text text, jinja_text part, int end) {
    return end == JINJA_START ? mlpc_jinja_find(run, text, part, 0)
                              : mlpc_jinja_find_last(run, text, part);
}

static jinja_value find(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_text wanted = text_argument(run, given, 0);
    jinja_text text;
    int64_t skipped;
    const size_t found = searched_part(run, self, given, &text, &skipped)
                             ? find_from(run, text, wanted, given->function->option)
                             : JINJA_NOT_FOUND;
    return mlpc_jinja_integer(
        found == JINJA_NOT_FOUND
            ? -1
            : skipped + (int64_t)mlpc_jinja_count_characters(run, mlpc_jinja_part(text, 0, found)));
}

static jinja_value find_or_fail(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_value found = find(run, self, given);
    if (found.integer < 0) {
        JINJA_MISTAKE(run, "%s finds nothing", given->function->name);
    }
    return found;
}

static jinja_value count_parts(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_text part = text_argument(run, given, 0);
    if (part.size == 0) {
        return mlpc_jinja_integer((int64_t)mlpc_jinja_length(run, self) + 1);
    }
    int64_t count = 0;
    for (size_t from = 0; (from = mlpc_jinja_find(run, self.text, part, from)) != JINJA_NOT_FOUND;
         from += part.size) {
        count++;
    }
    return mlpc_jinja_integer(count);
}

static jinja_value replace(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    return mlpc_jinja_string(mlpc_jinja_replace(
        run, plain(run, self, given), text_argument(run, given, 0), text_argument(run, given, 1),
        mlpc_jinja_need_integer(run, "replace", given->values.items[2], -1)));
}

static jinja_text separator_of(jinja_run *run, const jinja_arguments *given) {
    const jinja_text separator = text_argument(run, given, 0);
    if (separator.size == 0) {
        JINJA_MISTAKE(run, "%s has an empty separator", given->function->name);
    }
    return separator;
}

/* The place of the white space that is nearest to one end, as a separator of no size. */
static size_t find_space(jinja_run *run, jinja_text text, int end) {
    for (size_t offset = end == JINJA_START ? 0 : text.size;
         end == JINJA_START ? offset < text.size : offset > 0;) {
        const size_t place = offset;
        mlpc_jinja_spend(run, 1);
        if (mlpc_is_python_space(end == JINJA_START ? mlpc_jinja_next(text, &offset)
                                                    : mlpc_jinja_previous(text, &offset))) {
            return place;
        }
    }
    return JINJA_NOT_FOUND;
}

static jinja_value split(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const int end = given->function->option;
    const bool at_spaces = !mlpc_jinja_is_given(given->values.items[0]);
    const jinja_text separator = at_spaces ? mlpc_jinja_literal("") : separator_of(run, given);
    jinja_text rest = plain(run, self, given);
    jinja_list parts = {0};
    for (int64_t cuts = mlpc_jinja_need_integer(run, "split", given->values.items[1], -1);;
         cuts -= cuts > 0) {
        rest = mlpc_jinja_strip(run, rest, NULL, at_spaces ? end : 0);
        const size_t found = cuts == 0   ? JINJA_NOT_FOUND
                             : at_spaces ? find_space(run, rest, end)
                                         : find_from(run, rest, separator, end);
        if (found == JINJA_NOT_FOUND) {
            break;
        }
        const jinja_text sides[] = {mlpc_jinja_part(rest, 0, found),
                                    mlpc_jinja_part(rest, found + separator.size, rest.size)};
        mlpc_jinja_push(run, &parts, mlpc_jinja_string(sides[end == JINJA_END]));
        rest = sides[end == JINJA_START];
    }
    if (!at_spaces || rest.size > 0) {
        mlpc_jinja_push(run, &parts, mlpc_jinja_string(rest));
    }
    return mlpc_jinja_slice(run, mlpc_jinja_sequence(run, JINJA_LIST, parts),
                            (jinja_value[]){mlpc_jinja_none(), mlpc_jinja_none(),
                                            mlpc_jinja_integer(end == JINJA_START ? 1 : -1)});
}

static jinja_value partition(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_text text = plain(run, self, given);
    const jinja_text separator = separator_of(run, given);
    const size_t found = find_from(run, text, separator, given->function->option);
    const size_t first = found != JINJA_NOT_FOUND                 ? found
                         : given->function->option == JINJA_START ? text.size
                                                                  : 0;
    const size_t cuts[] = {0, first, found != JINJA_NOT_FOUND ? first + separator.size : first,
                           text.size};
    jinja_list parts = {0};
    for (size_t index = 0; index + 1 < MLPC_COUNT(cuts); index++) {
        mlpc_jinja_push(run, &parts,
                        mlpc_jinja_string(mlpc_jinja_part(text, cuts[index], cuts[index + 1])));
    }
    return mlpc_jinja_sequence(run, JINJA_TUPLE, parts);
}

static jinja_value split_lines(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_text text = plain(run, self, given);
    mlpc_jinja_spend(run, text.size);
    jinja_list lines = {0};
    jinja_text line;
    for (size_t first = 0, offset = 0; mlpc_jinja_next_line(text, &offset, &line); first = offset) {
        mlpc_jinja_push(run, &lines,
                        mlpc_jinja_string(mlpc_jinja_is_true(given->values.items[0])
                                              ? mlpc_jinja_part(text, first, offset)
                                              : line));
    }
    return mlpc_jinja_sequence(run, JINJA_LIST, lines);
}

jinja_text mlpc_jinja_join(jinja_run *run, jinja_list items, jinja_text separator) {
    jinja_text text = mlpc_jinja_literal("");
    mlpc_jinja_spend(run, items.count);
    for (size_t index = 0; index < items.count; index++) {
        mlpc_jinja_append(run, &text, index > 0 ? separator : mlpc_jinja_literal(""));
        mlpc_jinja_append(run, &text, mlpc_jinja_str(run, items.items[index]));
    }
    return text;
}

static jinja_value join(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_list items = mlpc_jinja_items(run, given->values.items[0]);
    for (size_t index = 0; index < items.count; index++) {
        mlpc_jinja_need_text(run, "join", items.items[index]);
    }
    return mlpc_jinja_string(mlpc_jinja_join(run, items, plain(run, self, given)));
}

static jinja_value format(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    return mlpc_jinja_string(
        mlpc_jinja_format(run, plain(run, self, given), given->values, &given->keywords));
}

enum { SPACE, LETTER, DECIMAL, DIGIT, LETTER_OR_NUMBER };

static bool is_of_class(jinja_run *run, int32_t code_point, int class) {
    const utf8proc_category_t category = utf8proc_category(code_point);
    const bool is_letter = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
    if (class == DIGIT && category == UTF8PROC_CATEGORY_NO) { /* ² is one, and ½ is not */
        JINJA_UNSUPPORTED(run, "isdigit on a number that is no decimal digit");
    }
    return class == SPACE    ? mlpc_is_python_space(code_point)
           : class == LETTER ? is_letter
           : class == LETTER_OR_NUMBER
               ? is_letter || (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO)
               : category == UTF8PROC_CATEGORY_ND;
}

static jinja_value consists_of(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    mlpc_jinja_spend(run, self.text.size);
    bool holds = self.text.size > 0;
    for (size_t offset = 0; holds && offset < self.text.size;) {
        holds = is_of_class(run, mlpc_jinja_next(self.text, &offset), given->function->option);
    }
    return mlpc_jinja_boolean(holds);
}

static jinja_value is_in_case(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const bool is_upper =
        mlpc_jinja_same_text(self.text, mlpc_jinja_change_case(run, self.text, JINJA_UPPER));
    const bool is_lower =
        mlpc_jinja_same_text(self.text, mlpc_jinja_change_case(run, self.text, JINJA_LOWER));
    return mlpc_jinja_boolean(is_upper != is_lower &&
                              is_upper == (given->function->option == JINJA_UPPER));
}

#define LACKING(method)                                                                            \
    { .name = (method) }

const jinja_function mlpc_jinja_string_methods[] = {
    {"strip", strip, "chars?", JINJA_START | JINJA_END},
    {"lstrip", strip, "chars?", JINJA_START},
    {"rstrip", strip, "chars?", JINJA_END},
    {"startswith", check_affix, "prefix start? end?", JINJA_START},
    {"endswith", check_affix, "suffix start? end?", JINJA_END},
    {"removeprefix", remove_affix, "prefix", JINJA_START},
    {"removesuffix", remove_affix, "suffix", JINJA_END},
    {"split", split, "sep? maxsplit?", JINJA_START},
    {"rsplit", split, "sep? maxsplit?", JINJA_END},
    {"partition", partition, "sep", JINJA_START},
    {"rpartition", partition, "sep", JINJA_END},
    {"splitlines", split_lines, "keepends?", 0},
    {"find", find, "sub start? end?", JINJA_START},
    {"rfind", find, "sub start? end?", JINJA_END},
    {"index", find_or_fail, "sub start? end?", JINJA_START},
    {"rindex", find_or_fail, "sub start? end?", JINJA_END},
    {"count", count_parts, "sub", 0},
    {"replace", replace, "old new count?", 0},
    {"join", join, "iterable", 0},
    {"format", format, "*", 0},
    {"lower", change_case, "", JINJA_LOWER},
    {"upper", change_case, "", JINJA_UPPER},
    {"capitalize", change_case, "", JINJA_CAPITALIZED},
    {"title", change_case, "", JINJA_TITLE},
    {"isspace", consists_of, "", SPACE},
    {"isalpha", consists_of, "", LETTER},
    {"isdecimal", consists_of, "", DECIMAL},
    {"isdigit", consists_of, "", DIGIT},
    {"isalnum", consists_of, "", LETTER_OR_NUMBER},
    {"islower", is_in_case, "", JINJA_LOWER},
    {"isupper", is_in_case, "", JINJA_UPPER},
    LACKING("casefold"),
    LACKING("center"),
    LACKING("encode"),
    LACKING("expandtabs"),
    LACKING("format_map"),
    LACKING("isascii"),
    LACKING("isidentifier"),
    LACKING("isnumeric"),
    LACKING("isprintable"),
    LACKING("istitle"),
    LACKING("ljust"),
    LACKING("maketrans"),
    LACKING("rjust"),
    LACKING("swapcase"),
    LACKING("translate"),
    LACKING("zfill"),
    {0},
};

/* Lists, dicts and loops */

static jinja_value count_items(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    int64_t count = 0;
    for (size_t index = 0; index < self.list->count; index++) {
        count += mlpc_jinja_equal(run, self.list->items[index], given->values.items[0]);
    }
    return mlpc_jinja_integer(count);
}

static jinja_value index_of(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    for (size_t index = 0; index < self.list->count; index++) {
        if (mlpc_jinja_equal(run, self.list->items[index], given->values.items[0])) {
            return mlpc_jinja_integer((int64_t)index);
        }
    }
    JINJA_MISTAKE(run, "index finds nothing");
}

/* Nothing can change either one. */
static jinja_value copy(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    (void)run;
    (void)given;
    return self;
}

static jinja_value get(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_value *found = mlpc_jinja_look_up(run, self.dict, given->values.items[0]);
    const jinja_value usual = given->values.items[1];
    return found != NULL ? *found : usual.kind != JINJA_ABSENT ? usual : mlpc_jinja_none();
}

enum { KEYS, VALUES, PAIRS };

static jinja_value view(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const int wanted = given->function->option;
    return mlpc_jinja_sequence(run, JINJA_VIEW,
                               wanted == KEYS     ? self.dict->keys
                               : wanted == VALUES ? self.dict->values
                                                  : mlpc_jinja_pairs(run, self.dict));
}

static jinja_value cycle(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    if (given->values.count == 0) {
        JINJA_MISTAKE(run, "cycle has no items");
    }
    return given->values.items[self.loop->index % given->values.count];
}

static jinja_value changed(jinja_run *run, jinja_value self, const jinja_arguments *given) {
    const jinja_value latest = mlpc_jinja_sequence(run, JINJA_TUPLE, given->values);
    const bool differs = !mlpc_jinja_equal(run, self.loop->last_changed, latest);
    self.loop->last_changed = latest;
    return mlpc_jinja_boolean(differs);
}

#define HIDDEN(method)                                                                             \
    { .name = (method), .option = -1 }

const jinja_function mlpc_jinja_list_methods[] = {
    {"count", count_items, "value", 0},
    {"index", index_of, "value", 0},
    {"copy", copy, "", 0},
    HIDDEN("append"),
    HIDDEN("clear"),
    HIDDEN("extend"),
    HIDDEN("insert"),
    HIDDEN("pop"),
    HIDDEN("remove"),
    HIDDEN("reverse"),
    HIDDEN("sort"),
    {0},
};

const jinja_function mlpc_jinja_dict_methods[] = {
    {"get", get, "key default?", 0},
    {"items", view, "", PAIRS},
    {"keys", view, "", KEYS},
    {"values", view, "", VALUES},
    {"copy", copy, "", 0},
    LACKING("fromkeys"),
    HIDDEN("clear"),
    HIDDEN("pop"),
    HIDDEN("popitem"),
    HIDDEN("setdefault"),
    HIDDEN("update"),
    {0},
};

const jinja_function mlpc_jinja_loop_methods[] = {
    {"cycle", cycle, "*", 0}, {"changed", changed, "*", 0}, {0}};
