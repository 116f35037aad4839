/* Fitting's memory, on the host or on a device. */
#include "kernels/fitting.h"

#include "base/size.h"

void *mlpc_fitting_allocate(const mlpc_fitting *self, mlpc_pool *pool, size_t count, size_t size) {
    mlpc_backend *device = self->device;
    return device != NULL ? device->allocate(device, pool, mlpc_size_multiply(count, size))
                          : mlpc_pool_alloc(pool, count, size);
}

const void *mlpc_fitting_share(const mlpc_fitting *self, mlpc_pool *pool, const void *host,
                               size_t bytes) {
    return self->device != NULL ? mlpc_backend_copy_of(self->device, pool, host, bytes) : host;
}

const void *mlpc_fitting_view(const mlpc_fitting *self, mlpc_pool *pool, const void *buffer,
                              size_t bytes) {
    if (self->device == NULL) {
        return buffer;
    }
    void *host = mlpc_pool_alloc(pool, bytes, 1);
    if (host != NULL) {
        self->device->download(self->device, host, buffer, bytes);
    }
    return host;
}

mlpc_status mlpc_fitting_finish(const mlpc_fitting *self, const mlpc_pool *pool,
                                mlpc_error *error) {
    MLPC_TRY(self->device != NULL ? self->device->finish(self->device, error) : MLPC_OK);
    return mlpc_pool_check(pool, error);
}
