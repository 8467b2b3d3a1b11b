/* AES-GCM in 128 bits, for CPUs without AVX. */
#include "crypto/wide/vector128.h"

#define GROUP_VECTORS 8

#include "crypto/wide/gcm/gcm_kernel.h"

const struct gcm_kernel gcm_kernel_sse = {
	.name = "SSE",
	.needs = 0,
	.seal = gcm_seal,
	.open = gcm_open,
};
