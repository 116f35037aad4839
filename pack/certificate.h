/* Learn-then-Test on the rate of violations; docs/method.md gives the method. This part is
 * arithmetic alone, and pack/certify.c runs the model for it. */
#ifndef MLPC_PACK_CERTIFICATE_H
#define MLPC_PACK_CERTIFICATE_H

#include "base/error.h"

/* One document's hits and violations, each as a share of its calls. */
typedef struct mlpc_document_shares {
    double hits;
    double violations;
} mlpc_document_shares;

typedef struct mlpc_held_out {
    const mlpc_document_shares *items;
    size_t count;
} mlpc_held_out;

/* The p-value of "more than `alpha` of the hits violate". It takes the documents to be independent,
 * and assumes nothing of the calls within one. */
double mlpc_violation_p_value(mlpc_held_out documents, double alpha);

/* The least alpha whose p-value is at most `delta`. With a `scale`, what it would be from that many
 * times as many such documents. */
double mlpc_violation_bound(mlpc_held_out documents, double scale, double delta);

/* How many times as many such documents would certify `alpha`; infinite if no number would. */
double mlpc_scale_to_certify(mlpc_held_out documents, double alpha, double delta);

/* The settings of the gates, from the strictest, step 0, to the table's own. */
enum { MLPC_SHIFT_STEPS = 9 };
double mlpc_shift_at(size_t step);

typedef struct mlpc_walk {
    double alpha;
    double delta;
    size_t first_step; /* chosen without the documents */
    /* What it gives must last until the walk's end. */
    mlpc_status (*measure)(void *context, size_t step, mlpc_held_out *documents, mlpc_error *error);
    void *context;
} mlpc_walk;

typedef struct mlpc_walk_end {
    bool certified;
    size_t step; /* the last that passed or, if none did, the first */
    mlpc_held_out documents;
} mlpc_walk_end;

/* Tests each step in turn, and stops at the first that fails. */
mlpc_status mlpc_walk_steps(const mlpc_walk *walk, mlpc_walk_end *end, mlpc_error *error);

#endif
