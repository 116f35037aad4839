/* The templates that --chat-template names. Caches record the names, so their texts must stay. */
#include "text/chat/internal.h"

// clang-format off
#define EACH_TURN(body) "{% for turn in messages %}" body "{% endfor %}"
#define OPENING(body) "{% if add_generation_prompt %}" body "{% endif %}"

#define DEFAULT_SYSTEM(prompt)                                                                     \
    "{% if messages[0].role != 'system' %}"                                                        \
    "{% set messages = [{'role': 'system', 'content': '" prompt "'}] + messages %}"                \
    "{% endif %}"

#define USUAL_ROLES_ONLY                                                                           \
    "{% if messages | rejectattr('role', 'in', ['system', 'user', 'assistant']) | list %}"         \
    "{{ raise_exception('a role other than system, user and assistant') }}"                        \
    "{% endif %}"

#define CHATML_TURNS(content) EACH_TURN("<|im_start|>{{ turn.role }}\n" content "<|im_end|>\n")
#define CHATML CHATML_TURNS("{{ turn.content }}") OPENING("<|im_start|>assistant\n")

#define LLAMA3(preface)                                                                            \
    "{{ bos_token or raise_exception('the tokenizer has no bos_token') }}"                         \
    EACH_TURN("<|start_header_id|>{{ turn.role }}<|end_header_id|>\n\n" preface                    \
              "{{ turn.content | trim }}<|eot_id|>")                                               \
    OPENING("<|start_header_id|>assistant<|end_header_id|>\n\n")

#define LLAMA31_DATES                                                                              \
    "{% if loop.first %}Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n"        \
    "{% endif %}"

/* Only an answer to the latest question keeps its reasoning, which a log has apart or in <think>. */
#define QWEN3(content, trim_thought, keeps_thought, opens_thought)                                 \
    "{% set latest = namespace(question=none) %}"                                                  \
    "{% for turn in messages %}{% if turn.role == 'user' %}"                                       \
    "{% set latest.question = loop.index %}"                                                       \
    "{% endif %}{% endfor %}"                                                                      \
    CHATML_TURNS(                                                                                  \
        "{% set words = " content " %}"                                                            \
        "{% if turn.role == 'assistant' %}"                                                        \
        "{% set thought = turn.reasoning_content | default('') %}"                                 \
        "{% if turn.reasoning_content is undefined and '</think>' in words %}"                     \
        "{% set thought = words.partition('</think>')[0].rpartition('<think>')[2] %}"              \
        "{% set words = words.rpartition('</think>')[2].lstrip('\\n') %}"                          \
        "{% endif %}"                                                                              \
        "{% set thought = thought | " trim_thought " %}"                                           \
        "{% if latest.question and loop.index > latest.question and (" keeps_thought ") %}"        \
        "<think>\n{{ thought }}\n</think>\n\n{% set words = words.lstrip('\\n') %}"                \
        "{% endif %}"                                                                              \
        "{% endif %}"                                                                              \
        "{{ words }}")                                                                             \
    OPENING("<|im_start|>assistant\n"                                                              \
            "{% if enable_thinking %}" opens_thought "{% else %}<think>\n\n</think>\n\n{% endif %}")

#define QWEN35_RULES                                                                               \
    "{% if messages[1:] | selectattr('role', '==', 'system') | list %}"                            \
    "{{ raise_exception('a system turn that is not the first') }}"                                 \
    "{% elif not messages | selectattr('role', '==', 'user') | list %}"                            \
    "{{ raise_exception('a conversation with no question') }}"                                     \
    "{% endif %}"

#define SMOLVLM                                                                                    \
    "<|im_start|>"                                                                                 \
    EACH_TURN("{{ turn.role | capitalize }}:{{ ' ' if turn.content[0].type != 'image' }}"          \
              "{% for part in turn.content %}"                                                     \
              "{{ '<image>' if part.type == 'image' else part.text }}"                             \
              "{% endfor %}<end_of_utterance>\n")                                                  \
    OPENING("Assistant:")
// clang-format on

static const struct {
    const char *name;
    const char *text;
} templates[] = {
    {"chatml", CHATML},
    {"smollm2",
     DEFAULT_SYSTEM("You are a helpful AI assistant named SmolLM, trained by Hugging Face") CHATML},
    {"llama3", LLAMA3("")},
    {"llama3.1", USUAL_ROLES_ONLY DEFAULT_SYSTEM("") LLAMA3(LLAMA31_DATES)},
    {"qwen2", USUAL_ROLES_ONLY DEFAULT_SYSTEM(
                  "You are Qwen, created by Alibaba Cloud. You are a helpful assistant.") CHATML},
    {"qwen3", USUAL_ROLES_ONLY QWEN3("turn.content", "trim('\\n')", "thought or loop.last", "")},
    {"qwen3.5",
     USUAL_ROLES_ONLY QWEN35_RULES QWEN3("turn.content | trim", "trim", "true", "<think>\n")},
    {"smolvlm", SMOLVLM},
};

const char *mlpc_built_in_template(const char *name) {
    for (size_t index = 0; index < MLPC_COUNT(templates); index++) {
        if (strcmp(name, templates[index].name) == 0) {
            return templates[index].text;
        }
    }
    return NULL;
}
