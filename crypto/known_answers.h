/* What each algorithm must make of the packets of trial.h. */
#pragma once

#include "crypto/trial.h"

/* Few jobs take other code than many do, so a batch of each size goes into the checksum. */
#define KNOWN_ANSWER_COUNTS   \
	{                     \
		2, TRIAL_JOBS \
	}
#define KNOWN_ANSWER_ESN (1 << 1)

/* For a cipher with no integrity algorithm, or one of those with the null cipher. */
uint64_t known_answer(const struct crypto_suite *suite);
