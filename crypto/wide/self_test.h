#pragma once

#include "crypto/mb.h"
#include "crypto/wide/gcm/gcm.h"

/* Whether the kernel seals, opens and refuses a set of packets exactly as ipsec-mb does. */
bool wide_self_test(const struct wide_kernel *kernel, struct wide_state *state,
		    struct mb_engine *mb);
bool gcm_self_test(const struct gcm_kernel *gcm, struct mb_engine *mb);
