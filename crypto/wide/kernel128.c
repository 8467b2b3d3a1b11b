/* For CPUs with AVX-512 but no VAES: eight lanes of AES-CBC, and sixteen of SHA-1. */
#include "crypto/wide/vector128.h"

/* These CPUs add and rotate in one cycle, so one set keeps them busy. */
#define SHA1_SETS 1

#include "crypto/wide/cbc.h"
#include "crypto/wide/sha1_lanes.h"

const struct wide_kernel wide_kernel_128 = {
	.name = "128-bit",
	.needs = CPU_AVX512,
	.jobs_a_pass = SHA1_LANES,
	.encrypt = cbc_encrypt,
	.decrypt = cbc_decrypt,
	.hmac = hmac_sha1_lanes,
};
