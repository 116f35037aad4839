/* Closes a connection whose request is too long in coming. libmicrohttpd times only silence, which
 * a byte now and then breaks. */
#ifndef MLPC_SERVER_DEADLINES_H
#define MLPC_SERVER_DEADLINES_H

#include <microhttpd.h>
#include <pthread.h>

#include "base/error.h"

typedef struct mlpc_deadlines {
    double seconds; /* for a request's headers and body */
    pthread_mutex_t lock;
    struct mlpc_deadline *first; /* one for each connection */
    int stop_event;
    pthread_t thread;
} mlpc_deadlines;

/* Every start needs a stop, after the daemon's. */
mlpc_status mlpc_deadlines_start(mlpc_deadlines *deadlines, mlpc_error *error);
void mlpc_deadlines_stop(mlpc_deadlines *deadlines);

/* For MHD_OPTION_NOTIFY_CONNECTION. A new connection has as long for its first line. */
void mlpc_deadlines_notify(void *deadlines, struct MHD_Connection *connection, void **state,
                           enum MHD_ConnectionNotificationCode event);

/* Gives a connection `seconds` from now. With `has_request`, its client is told when they end. */
void mlpc_deadline_set(mlpc_deadlines *self, struct MHD_Connection *connection, double seconds,
                       bool has_request);

#endif
