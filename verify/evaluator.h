/* Known documents, on which any variant of a model can be compared with the original. */
#ifndef MLPC_VERIFY_EVALUATOR_H
#define MLPC_VERIFY_EVALUATOR_H

#include "engine/generate.h"
#include "formats/corpus.h"

/* A document with its answer. */
typedef struct mlpc_passage {
    const int32_t *tokens;
    const uint8_t *kinds;
    size_t length;
    size_t read;          /* the tokens that the model is fed */
    size_t prompt_length; /* `length` if the model wrote no answer */
    uint64_t key;
    mlpc_images images; /* with their embeddings */
    size_t document;    /* in its corpus, or among its prompts */
} mlpc_passage;

/* Its first `length` tokens. */
static inline mlpc_prompt mlpc_passage_prompt(const mlpc_passage *passage, size_t length) {
    return (mlpc_prompt){.tokens = passage->tokens,
                         .kinds = passage->kinds,
                         .images = passage->images,
                         .length = length};
}

typedef struct mlpc_passages {
    mlpc_passage *items;
    size_t count;
} mlpc_passages;

/* A split's documents, in an order that is random but fixed. They borrow the corpus's tokens. */
mlpc_status mlpc_passages_of_split(mlpc_pool *pool, const mlpc_corpus *corpus, mlpc_split split,
                                   mlpc_passages *passages, mlpc_error *error);

/* Has the model answer the prompts, which keep their images' embeddings for later readings. */
mlpc_status mlpc_passages_write(mlpc_pool *pool, const mlpc_generation *generation,
                                mlpc_prompt *prompts, size_t count, mlpc_passages *passages,
                                mlpc_error *error);

/* Quality is taken over the generated positions or, if `scores_all`, over all. */
size_t mlpc_passages_positions(mlpc_passages passages, bool scores_all);

/* The tokens of the prompt with which all of them begin, short of the last before an answer. */
size_t mlpc_passages_prefix(mlpc_passages passages);

/* The first few, with about these many scored positions. Long prompts make them fewer. */
mlpc_passages mlpc_passages_first(mlpc_passages passages, bool scores_all, size_t positions);

/* A variant against the original. A figure with nothing measured is NaN. */
typedef struct mlpc_comparison {
    size_t documents;
    size_t positions;
    double kl;
    double kl_standard_error;
    double top1_agreement;
    double same_answer_rate;
    double perplexity_ratio;
} mlpc_comparison;

typedef struct mlpc_evaluator mlpc_evaluator;

/* It borrows the model and the passages, and has a session of its own. */
mlpc_status mlpc_evaluator_create(mlpc_pool *pool, const mlpc_model *original,
                                  mlpc_passages passages, bool scores_all,
                                  mlpc_evaluator **evaluator, mlpc_error *error);

/* Runs the original once and keeps its last states, a row of floats for each scored position, so
 * that later comparisons run only its head. */
mlpc_status mlpc_evaluator_remember(mlpc_pool *pool, mlpc_evaluator *evaluator,
                                    const mlpc_progress *progress, mlpc_error *error);

/* Feeds the first `count` passages to a variant: its model and session, with its hook. A row's tag
 * is its passage's index. */
mlpc_status mlpc_evaluator_compare(mlpc_evaluator *evaluator, const mlpc_generation *variant,
                                   size_t count, mlpc_comparison *comparison, mlpc_error *error);

typedef struct mlpc_eval_part {
    size_t first; /* passage */
    size_t count;
    /* The variant reads a prompt as the original does, so once the evaluator has remembered, it
     * need not read the prefix. Its hook then sees none of those rows. */
    bool shares_prefix;
} mlpc_eval_part;

mlpc_status mlpc_evaluator_compare_part(mlpc_evaluator *evaluator, const mlpc_generation *variant,
                                        mlpc_eval_part part, mlpc_comparison *comparison,
                                        mlpc_error *error);

#endif
