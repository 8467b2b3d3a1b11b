#pragma once

/* Every service of the product, for gateway_plan.services. */
extern const struct service *const all_services[];
