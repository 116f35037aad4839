/* Collects a group of layers at a time, where the disk cannot hold them all.
 *
 * The pass that writes the answers must run every layer, and keeps as many of the last ones as turn
 * out to fit. The others are then recorded from the first on, by passes that read those answers and
 * hand each other the residual stream, so that together they run each of these layers once. */
#ifndef MLPC_COLLECT_GROUPS_H
#define MLPC_COLLECT_GROUPS_H

#include "collect/collector.h"

/* Takes what it needs from a group's capture, whose files are then removed. */
typedef mlpc_status (*mlpc_group_user)(void *context, const mlpc_capture *capture,
                                       mlpc_error *error);

/* Of `first`, the splits, folder, layers, room, journal and `saves` count. It keeps within that
 * room, if it is enough for one layer. The answers are written even if no layer is left. */
mlpc_status mlpc_collect_groups(mlpc_collector *collector, const mlpc_pass *first,
                                mlpc_group_user user, void *context, mlpc_error *error);

/* About how many layers mlpc_collect_groups runs a second time, or more often. */
size_t mlpc_groups_estimate_reruns(const mlpc_collector *collector, mlpc_splits splits,
                                   size_t fed_rows, size_t room);

#endif
