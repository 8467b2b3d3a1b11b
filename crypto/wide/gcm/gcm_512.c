/* AES-GCM on four blocks to a vector. */
#include "crypto/wide/vector512.h"

#define GROUP_VECTORS 4

#include "crypto/wide/gcm/gcm_kernel.h"

const struct gcm_kernel gcm_kernel_512 = {
	.name = "512-bit",
	.needs = CPU_AVX512 | CPU_VAES | CPU_VPCLMULQDQ,
	.seal = gcm_seal,
	.open = gcm_open,
};
