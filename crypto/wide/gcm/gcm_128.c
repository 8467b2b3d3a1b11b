/* AES-GCM in 128 bits, with AVX's three operands. */
#include "crypto/wide/vector128.h"

#define GROUP_VECTORS 8

#include "crypto/wide/gcm/gcm_kernel.h"

const struct gcm_kernel gcm_kernel_128 = {
	.name = "128-bit",
	.needs = CPU_AVX,
	.seal = gcm_seal,
	.open = gcm_open,
};
