/* What is left of a tunnel's selectors once the peer has narrowed them (RFC 7296 2.9). */
#pragma once

#include "ctrl/charon/charon.h"
#include "ipsec/selector.h"

/* Never more than was agreed. The caller frees the items. */
struct selector_list agreed_selectors(const struct selector_list *configured,
				      const struct wire_keys *keys);
