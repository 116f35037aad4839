#include "server/deadlines.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/progress.h"
#include "server/reply.h"

enum { ROUND_MILLISECONDS = 250 };

typedef struct mlpc_deadline {
    int socket;
    double due;
    bool has_request; /* so the client waits for a reply */
    struct mlpc_deadline *next;
} mlpc_deadline;

/* The connection's own thread is waiting to read, and libmicrohttpd takes no reply in the middle of
 * a body, so this one goes straight to the socket. */
static void send_timeout(int socket, double seconds) {
    mlpc_refusal refusal = {.http_status = MHD_HTTP_REQUEST_TIMEOUT, .code = "request_timeout"};
    mlpc_error_set(
        &refusal.error, MLPC_ERROR_INPUT,
        "the request did not come whole in this server's --request-timeout of %g s; send it again",
        seconds);
    MLPC_SCOPED_BUFFER body = {0};
    MLPC_SCOPED_BUFFER reply = {0};
    mlpc_reply_refusal(&refusal, &body);
    mlpc_buffer_format(
        &reply,
        "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Type: " MLPC_JSON_TYPE
        "\r\nContent-Length: %zu\r\n\r\n",
        body.size);
    mlpc_buffer_append(&reply, body.data, body.size);
    if (!body.failed && !reply.failed) {
        send(socket, reply.data, reply.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
}

static void *enforce(void *context) {
    mlpc_deadlines *self = context;
    while (poll(&(struct pollfd){.fd = self->stop_event, .events = POLLIN}, 1,
                ROUND_MILLISECONDS) <= 0) {
        const double now = mlpc_seconds();
        pthread_mutex_lock(&self->lock);
        for (mlpc_deadline *each = self->first; each != NULL; each = each->next) {
            if (now >= each->due) {
                if (each->has_request) {
                    send_timeout(each->socket, self->seconds);
                }
                shutdown(each->socket, SHUT_RDWR);
                each->due = INFINITY;
            }
        }
        pthread_mutex_unlock(&self->lock);
    }
    return NULL;
}

mlpc_status mlpc_deadlines_start(mlpc_deadlines *deadlines, mlpc_error *error) {
    deadlines->stop_event = eventfd(0, EFD_CLOEXEC);
    if (deadlines->stop_event >= 0) {
        if (pthread_create(&deadlines->thread, NULL, enforce, deadlines) == 0) {
            return MLPC_OK;
        }
        close(deadlines->stop_event);
    }
    return mlpc_fail(error, MLPC_ERROR_IO,
                     "cannot start the server's timer; check the limits on threads and open files");
}

void mlpc_deadlines_stop(mlpc_deadlines *deadlines) {
    eventfd_write(deadlines->stop_event, 1);
    pthread_join(deadlines->thread, NULL);
    close(deadlines->stop_event);
}

/* libmicrohttpd tells of a connection's end before it closes the socket, so a number in the list is
 * never another connection's. */
void mlpc_deadlines_notify(void *deadlines, struct MHD_Connection *connection, void **state,
                           enum MHD_ConnectionNotificationCode event) {
    mlpc_deadlines *self = deadlines;
    pthread_mutex_lock(&self->lock);
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        const int socket =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        mlpc_deadline *own = *state = malloc(sizeof *own);
        if (own != NULL) {
            *own = (mlpc_deadline){socket, mlpc_seconds() + self->seconds, false, self->first};
            self->first = own;
        } else {
            shutdown(socket, SHUT_RDWR);
        }
    } else if (*state != NULL) {
        mlpc_deadline **link = &self->first;
        while (*link != *state) {
            link = &(*link)->next;
        }
        *link = (*link)->next;
        free(*state);
        *state = NULL;
    }
    pthread_mutex_unlock(&self->lock);
}

void mlpc_deadline_set(mlpc_deadlines *self, struct MHD_Connection *connection, double seconds,
                       bool has_request) {
    mlpc_deadline *own =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    pthread_mutex_lock(&self->lock);
    if (own != NULL) {
        own->due = mlpc_seconds() + seconds;
        own->has_request = has_request;
    }
    pthread_mutex_unlock(&self->lock);
}
