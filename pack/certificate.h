/* Learn-then-Test on the rate of violations; docs/certificate.md gives the method. This part is
 * arithmetic alone, and pack/certify.c runs the model for it. */
#ifndef MLPC_PACK_CERTIFICATE_H
#define MLPC_PACK_CERTIFICATE_H

#include "formats/cache.h"

/* Of a document's `calls`, the one that stands for it. */
size_t mlpc_draw_call(uint64_t document_key, size_t calls);

typedef struct mlpc_draws {
    size_t hits;
    size_t violations;
} mlpc_draws;

/* The settings of the gates, from the strictest, step 0, to the table's own. */
enum { MLPC_SHIFT_STEPS = 9 };
double mlpc_shift_at(size_t step);

typedef struct mlpc_walk {
    double alpha;
    double delta;
    size_t first_step; /* chosen without the draws */
    mlpc_status (*draw)(void *context, size_t step, mlpc_draws *draws, mlpc_error *error);
    void *context;
} mlpc_walk;

typedef struct mlpc_walk_end {
    bool certified;
    size_t step; /* the last that passed or, if none did, the first */
    mlpc_draws draws;
} mlpc_walk_end;

/* Tests each step in turn, and stops at the first that fails. */
mlpc_status mlpc_walk_steps(const mlpc_walk *walk, mlpc_walk_end *end, mlpc_error *error);

/* The drawn hits that would certify alpha if they violated at `rate`; 0 if no number would. */
size_t mlpc_hits_to_certify(double rate, double alpha, double delta);

#endif
