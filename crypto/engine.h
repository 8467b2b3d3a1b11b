/* For tests and measurements, which choose the kernels themselves. */
#pragma once

#include "crypto/crypto.h"

struct gcm_kernel;
struct wide_kernel;

/* As crypto_engine_create(). The CPU must be able to run the kernels; NULL is ipsec-mb. */
struct crypto_engine *crypto_engine_create_with(const struct wide_kernel *kernel,
						const struct gcm_kernel *gcm, const char **error);
