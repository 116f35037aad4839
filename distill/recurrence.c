/* The chunked matrix form (Yang, Kautz and Hatamizadeh). With decay a and rate b, a token does
 *
 *     u = b (v - a Sᵀk),   S ← a S + k uᵀ,   o = Sᵀq.
 *
 * Within a chunk let γ be the running sum of log a, and D(i, j) = exp(γi - γj) for i ≥ j. Then
 *
 *     T = (I + the part of diag(b) (D ∘ KKᵀ) below its diagonal)⁻¹ diag(b)      P = D ∘ QKᵀ
 *     U = T (V - exp(γ) K S)      O = exp(γ) Q S + P U      S ← exp(γn) S + (exp(γn - γ) K)ᵀ U
 *
 * and only U and S go from chunk to chunk. T needs no gradient of its own: the rate's follows from
 * d_v · u, and d(log a) = Σ (d_o · o - d_v · v), over this token and all later ones. */
#include "distill/recurrence.h"

static const size_t C = MLPC_STEP_CHUNK;

typedef struct pass {
    const mlpc_recurrence *of;
    mlpc_recur_step job;
    size_t keys; /* these two are a head's sizes */
    size_t values;
    size_t heads;
    size_t all;   /* items */
    size_t first; /* of the items at hand */
    size_t count;
} pass;

static size_t count_items(const mlpc_delta_net *net, size_t rows) {
    return mlpc_divide_up(rows, C) * net->value_heads;
}

size_t mlpc_recurrence_kept_floats(const mlpc_delta_net *net, size_t rows) {
    return count_items(net, rows) * (C * (5 * net->key_size + 3 * C + 2 + 2 * net->value_size) +
                                     net->key_size * net->value_size) +
           net->key_size * mlpc_delta_output_size(net);
}

size_t mlpc_recurrence_scratch_floats(const mlpc_delta_net *net, size_t rows) {
    return count_items(net, rows) * (C * (3 * net->value_size + 2 * C + 3 * net->key_size) +
                                     net->key_size * net->value_size);
}

static pass begin(const mlpc_recurrence *of) {
    const mlpc_delta_net *net = of->net;
    const size_t items = count_items(net, of->rows);
    const size_t lines = items * C;
    mlpc_recur_step job = {.projected = of->projected,
                           .convolved = of->convolved,
                           .units = of->kept,
                           .residuals = of->scratch,
                           .errors = of->errors,
                           .log_decays = net->log_decays,
                           .step_biases = net->step_biases,
                           .norm = net->norm.weights,
                           .epsilon = net->norm.epsilon,
                           .key_heads = net->key_heads,
                           .value_heads = net->value_heads,
                           .key_size = net->key_size,
                           .rows = of->rows};
    job.decayed = job.units + 2 * lines * net->key_size;
    job.pairs = job.decayed + 3 * lines * net->key_size;
    job.inverses = job.pairs + 2 * lines * C;
    job.scalars = job.inverses + lines * C;
    job.changes = job.scalars + 2 * lines;
    job.results = job.changes + lines * net->value_size;
    job.states = job.results + lines * net->value_size;
    job.gradients = job.residuals + lines * net->value_size;
    job.d_pairs = job.gradients + 2 * lines * net->value_size;
    job.d_units = job.d_pairs + 2 * lines * C;
    job.d_states = job.d_units + 3 * lines * net->key_size;
    return (pass){of, job, net->key_size, net->value_size, net->value_heads, items, 0, items};
}

static void run(const pass *self, mlpc_step_kind kind, size_t groups) {
    self->of->operations->run(self->of->backend,
                              &(mlpc_step){kind, groups, self->values, .recur = self->job});
}

/* Some lines of each item's matrix. */
typedef struct view {
    mlpc_operand operand;
    size_t rows;
    size_t columns;
} view;

/* Of an array whose items have `parts` × C lines: `count` parts from `first` on. */
static view parts_of(const float *array, size_t parts, size_t first, size_t count, size_t width) {
    return (view){
        {array + first * C * width, MLPC_AS_IS, width, parts * C * width}, count * C, width};
}

static view whole(const float *array, size_t parts, size_t width) {
    return parts_of(array, parts, 0, parts, width);
}

static view states_of(const pass *self, const float *array) {
    return (view){
        {array, MLPC_AS_IS, self->values, self->keys * self->values}, self->keys, self->values};
}

static view turned(view of) {
    of.operand.as = MLPC_TRANSPOSED;
    return (view){of.operand, of.columns, of.rows};
}

static mlpc_operand at_hand(const pass *self, view of) {
    of.operand.values += self->first * of.operand.step;
    return of.operand;
}

/* out = keep × out + left × right, for the items at hand */
static void multiply(const pass *self, view out, float keep, view left, view right) {
    self->of->operations->matmul(self->of->backend, at_hand(self, out),
                                 (mlpc_batch){self->count, out.rows, out.columns}, keep,
                                 at_hand(self, left), at_hand(self, right), left.columns);
}

/* Across the chunk at hand. `from` is NULL for zeros. */
static void carry(const pass *self, float *to, const float *from) {
    const size_t floats = self->keys * self->values;
    mlpc_carry_step job = {NULL, from != NULL ? from + self->first * floats : NULL,
                           self->job.scalars + self->first * 2 * C};
    job.to = to;
    self->of->operations->run(self->of->backend,
                              &(mlpc_step){MLPC_STEP_CARRY, self->heads, floats, .carry = job});
}

static void take_chunk(pass *self, size_t first) {
    self->first = first;
    self->count = self->heads;
}

static void take_all(pass *self) {
    self->first = 0;
    self->count = self->all;
}

const float *mlpc_recurrence_forward(const mlpc_recurrence *of, float *out) {
    pass *self = (pass[]){begin(of)};
    const mlpc_recur_step *job = &self->job;
    const size_t floats = self->keys * self->values;
    const view states = states_of(self, job->states);
    const view residuals = whole(job->residuals, 1, self->values);
    const view changes = whole(job->changes, 1, self->values);
    const view results = whole(job->results, 1, self->values);
    self->job.out = out;
    run(self, MLPC_STEP_CHUNK_INPUTS, self->all);
    multiply(self, whole(job->pairs, 2, C), 0, whole(job->units, 2, self->keys),
             turned(parts_of(job->units, 2, 1, 1, self->keys)));
    run(self, MLPC_STEP_CHUNK_SOLVE, self->all);
    if (of->first_state != NULL) {
        of->backend->copy(of->backend, job->states, of->first_state,
                          self->heads * floats * sizeof(float));
    } else {
        carry(self, job->states, NULL);
    }
    for (size_t first = 0, next = self->heads; first < self->all;
         first = next, next += self->heads) {
        take_chunk(self, first);
        multiply(self, residuals, 1, parts_of(job->decayed, 3, 1, 1, self->keys), states);
        multiply(self, changes, 0, whole(job->inverses, 1, C), residuals);
        carry(self, job->states + next * floats, job->states);
        multiply(self, states_of(self, job->states + self->heads * floats), 1,
                 turned(parts_of(job->decayed, 3, 2, 1, self->keys)), changes);
    }
    take_all(self);
    multiply(self, results, 0, parts_of(job->decayed, 3, 0, 1, self->keys), states);
    multiply(self, results, 1, parts_of(job->pairs, 2, 0, 1, C), changes);
    run(self, MLPC_STEP_OUTPUTS, of->rows * self->heads);
    return job->states + self->all * floats;
}

/* Leaves d_V and the states' gradients. */
static void sweep_back(pass *self) {
    const mlpc_recur_step *job = &self->job;
    const size_t floats = self->keys * self->values;
    const view d_changes = whole(job->residuals, 1, self->values);
    multiply(self, d_changes, 0, turned(parts_of(job->pairs, 2, 0, 1, C)),
             parts_of(job->gradients, 2, 0, 1, self->values));
    carry(self, job->d_states + (self->all - self->heads) * floats, NULL);
    for (size_t end = self->all; end > 0; end -= self->heads) {
        take_chunk(self, end - self->heads);
        multiply(self, d_changes, 1, parts_of(job->decayed, 3, 2, 1, self->keys),
                 states_of(self, job->d_states));
        multiply(self, parts_of(job->gradients, 2, 1, 1, self->values), 0,
                 turned(whole(job->inverses, 1, C)), d_changes);
        if (self->first > 0) {
            carry(self, job->d_states + (self->first - self->heads) * floats, job->d_states);
            multiply(self, states_of(self, job->d_states - self->heads * floats), 1,
                     turned(parts_of(job->decayed, 3, 0, 2, self->keys)),
                     whole(job->gradients, 2, self->values));
        }
    }
    take_all(self);
}

void mlpc_recurrence_backward(const mlpc_recurrence *of, mlpc_recurrence_gradients gradients) {
    pass *self = (pass[]){begin(of)};
    mlpc_recur_step *job = &self->job;
    job->out = gradients.d_out;
    job->d_projected = gradients.d_projected;
    job->d_convolved = gradients.d_convolved;
    job->d_log_decays = gradients.d_log_decays;
    job->d_step_biases = gradients.d_step_biases;
    run(self, MLPC_STEP_OUTPUTS_BACK, self->all * C);
    sweep_back(self);
    const view both = whole(job->gradients, 2, self->values);
    const view changes = whole(job->changes, 1, self->values);
    const view d_pairs = whole(job->d_pairs, 2, C);
    const view d_units = parts_of(job->d_units, 3, 0, 2, self->keys);
    multiply(self, d_pairs, 0, both, turned(changes));
    multiply(self, d_units, 0, both, turned(states_of(self, job->states)));
    multiply(self, parts_of(job->d_units, 3, 2, 1, self->keys), 0, changes,
             turned(states_of(self, job->d_states)));
    run(self, MLPC_STEP_CHUNK_BACK, self->all);
    multiply(self, d_units, 1, d_pairs, parts_of(job->units, 2, 1, 1, self->keys));
    multiply(self, parts_of(job->d_units, 3, 1, 1, self->keys), 1, turned(d_pairs),
             whole(job->units, 2, self->keys));
    run(self, MLPC_STEP_VALUES_BACK, of->rows * self->heads);
    run(self, MLPC_STEP_DECAYS_BACK, self->heads);
    run(self, MLPC_STEP_KEYS_BACK, of->rows * 2 * of->net->key_heads);
}
