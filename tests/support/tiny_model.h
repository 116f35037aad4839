/* A random model of one layer, written to the test's folder and loaded. */
#ifndef MLPC_TESTS_SUPPORT_TINY_MODEL_H
#define MLPC_TESTS_SUPPORT_TINY_MODEL_H

#include "model/model.h"

enum { VOCABULARY = 300, WIDTH = 16 };

/* Its kinds: with attention, and with Gated DeltaNet. */
extern const char ATTENDING[];
extern const char RECURRENT[];

/* It has no stop token. */
mlpc_model *make_model(const char *kind);

#endif
