/* AES-GCM on two blocks to a vector. */
#include "crypto/wide/vector256.h"

#define GROUP_VECTORS 8

#include "crypto/wide/gcm/gcm_kernel.h"

const struct gcm_kernel gcm_kernel_256 = {
	.name = "256-bit",
	.needs = CPU_AVX2 | CPU_VAES | CPU_VPCLMULQDQ,
	.seal = gcm_seal,
	.open = gcm_open,
};
