/* The front end. A stage is a program of its own, which this runs as git runs its commands. */
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"

typedef struct subcommand {
    const char *name;
    const char *summary;
    const char *usage; /* NULL for a stage */
    mlpc_status (*body)(mlpc_command *command, mlpc_error *error);
} subcommand;

static const subcommand COMMANDS[] = {
    {"probe", "say in about a minute whether a table will pay",
     "probe -f FILE [flags]\n\n"
     "Fits a few layers on a sample of your documents, and says whether a table will pay and\n"
     "whether more documents would help. It keeps nothing.",
     mlpc_probe_command},
    {"build", "collect, fit, pack and verify in one go",
     "build -f FILE -o CACHE [flags]\n\n"
     "Builds a table from your documents: collect, fit, pack and verify in one go.",
     mlpc_build_command},
    {"run", "answer questions, with a table or without",
     "run [--cache CACHE] (--question TEXT | -f FILE) [flags]\n\n"
     "Answers each document in turn. Without --cache it runs the original model.",
     mlpc_run_command},
    {"serve", "answer requests to OpenAI's APIs",
     "serve [--cache CACHE] [--port N] [flags]\n\n"
     "Serves /v1/chat/completions, /v1/completions and /v1/responses until it is interrupted.\n"
     "Without --cache it serves the original model.",
     mlpc_serve_command},
    {"grow", "add to a table the traffic that it missed, and have a server take it",
     "grow --cache CACHE -f FILE... [--server URL] [flags]\n\n"
     "Builds the table again, from its own documents and those new ones that it missed, and\n"
     "replaces it if that does better on the latest. --limit is the most new ones to look at.",
     mlpc_grow_command},
    {"bench", "measure the speed with a table and without",
     "bench [--cache CACHE] -f FILE [flags]\n\n"
     "Times prefill and decoding with and without a table, interleaved, on 48 of your documents\n"
     "unless --limit says otherwise. Give documents that the table was not built from.",
     mlpc_bench_command},
    {"sweep", "compare τ, budgets, --exact and INT8 weights, and recommend one",
     "sweep FIT... -o FOLDER [flags]\n\n"
     "Measures hits, KL, bytes and speed for each τ and budget, with no refit, and writes\n"
     "sweep.json, sweep.csv and report.html.",
     mlpc_sweep_command},
    {"eval", "multiple-choice accuracy, with a table and without",
     "eval [--cache CACHE] --task FILE.jsonl... [flags]\n\n"
     "Scores multiple-choice questions by lm-evaluation-harness's rules, and compares the cached\n"
     "model with the original question by question.",
     mlpc_eval_command},
    {"verify", "check a cache's files, and measure what a table costs", NULL, NULL},
    {"inspect", "describe a capture, a fit, a cache or a table",
     "inspect PATH [flags]\n\nDescribes a capture, a fit, a cache or one of its tables.",
     mlpc_inspect_command},
    {"download", "fetch a table from a hub repository",
     "download --repo OWNER/NAME [--budget SIZE] -o CACHE [flags]\n\n"
     "Adds one of a repository's table sets, with its routers, to a cache. A download that was\n"
     "cut short goes on where it stopped.",
     mlpc_download_command},
    {"distill", "give attention a state of constant size, and train it",
     "distill -m MODEL -f FILE -o FOLDER [flags]\n\n"
     "Converts attention layers, so that memory no longer grows with the context, and trains what\n"
     "is new against the original. Give --raw for running text.",
     mlpc_distill_command},
    {"collect", "record a model's MLP calls on your documents", NULL, NULL},
    {"fit", "fit routers and predictors to a capture", NULL, NULL},
    {"pack", "make a table from a fit, for a τ and a budget", NULL, NULL},
};

/* Prefers the program beside this one, so that two installed versions never mix. */
static mlpc_status run_stage(mlpc_command *command, mlpc_error *error) {
    char **arguments = command->arguments;
    mlpc_path name = mlpc_path_format("mlp-cache-%s", arguments[0]);
    arguments[0] = name.text;
    mlpc_path self = {""};
    if (readlink("/proc/self/exe", self.text, sizeof self.text - 1) > 0) {
        execv(mlpc_path_join(mlpc_path_parent(self.text).text, name.text).text, arguments);
    }
    execvp(name.text, arguments);
    arguments[0] = NULL;
    return mlpc_fail(
        error, MLPC_ERROR_IO,
        "%s: cannot be run from beside mlp-cache or from PATH; run `make install` again",
        name.text);
}

static bool is_word(const char *argument, const char *word, const char *flag) {
    return strcmp(argument, word) == 0 || strcmp(argument, flag) == 0;
}

static mlpc_status explain(mlpc_command *command, mlpc_error *error) {
    const char *argument = command->arguments[0];
    mlpc_buffer *text = command->report.text;
    MLPC_FAIL_IF(argument == NULL, error, MLPC_ERROR_USAGE, "no command; see `mlp-cache --help`");
    if (is_word(argument, "version", "--version")) {
        mlpc_buffer_format(text, "mlp-cache %s\n", MLPC_VERSION);
        return MLPC_OK;
    }
    MLPC_FAIL_IF(!is_word(argument, "help", "--help") && strcmp(argument, "-h") != 0, error,
                 MLPC_ERROR_USAGE, "unknown command \"%s\"; see `mlp-cache --help`", argument);
    mlpc_buffer_format(
        text, "Usage: mlp-cache COMMAND [flags]\n\n"
              "Builds and checks lookup tables that stand in for a Transformer's MLPs.\n\n");
    for (size_t index = 0; index < MLPC_COUNT(COMMANDS); index++) {
        mlpc_buffer_format(text, "  %-9s %s\n", COMMANDS[index].name, COMMANDS[index].summary);
    }
    mlpc_buffer_format(text, "\n`mlp-cache COMMAND --help` lists a command's flags.\n");
    return MLPC_OK;
}

int main(int argc, char **argv) {
    char **arguments = argv + (argc > 0);
    for (size_t index = 0; arguments[0] != NULL && index < MLPC_COUNT(COMMANDS); index++) {
        const subcommand *chosen = &COMMANDS[index];
        if (strcmp(arguments[0], chosen->name) == 0) {
            return chosen->body != NULL
                       ? mlpc_command_main(chosen->usage, arguments + 1, chosen->body)
                       : mlpc_command_main(NULL, arguments, run_stage);
        }
    }
    return mlpc_command_main(NULL, arguments, explain);
}
