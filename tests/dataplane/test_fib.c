/* The FIB and the RIB's prefix tree against a plain walk through the routes, while they change. */
#include <pthread.h>
#include <stdlib.h>

#include "ctrl/host/rib/prefix_tree.h"
#include "dataplane/tables/fib.h"
#include "tests/support/cmocka.h"

#define SEEDS 20
#define ROUTES 150
#define CHANGES 600
#define HANDOVERS 100000

/* Its hop's tunnel is its place in the list, plus one. */
struct entry {
	struct ip_prefix prefix;
	struct fib_group *group; /* NULL while it is withdrawn */
};

static struct entry entries[ROUTES];

/* Near an entry's, so that prefixes nest and part at every depth. */
static struct ip_address address_near(const struct ip_address *other)
{
	struct ip_address address = *other;

	for (unsigned flips = random() % 3; flips; flips--) {
		unsigned bit = random() % ip_address_bits(address.version);

		address.bits.bytes[bit / 8] ^= 0x80 >> bit % 8;
	}
	return address;
}

static void make_entries(void)
{
	for (unsigned i = 0; i < ROUTES;) {
		struct ip_address first = {{.v4 = random()}, i ? 6 : 4};
		struct ip_address address =
			address_near(i < 2 ? &first : &entries[random() % i].prefix.address);
		unsigned bits = ip_address_bits(address.version), other = 0;

		entries[i] = (struct entry){
			prefix_around(&address, i < 2 ? bits : random() % (bits + 1))};
		while (prefix_order(&entries[other].prefix, &entries[i].prefix))
			other++;
		i += other == i;
	}
}

static struct entry *walk(const struct ip_address *address, unsigned shorter_than)
{
	struct entry *best = NULL;

	for (struct entry *each = entries; each < entries + ROUTES; each++)
		if (each->group && each->prefix.length < shorter_than &&
		    prefix_holds(&each->prefix, address) &&
		    (!best || each->prefix.length > best->prefix.length))
			best = each;
	return best;
}

static struct entry *walk_to_next(const struct ip_prefix *after)
{
	struct entry *best = NULL;

	for (struct entry *each = entries; each < entries + ROUTES; each++)
		if (each->group && prefix_order(&each->prefix, after) > 0 &&
		    (!best || prefix_order(&each->prefix, &best->prefix) < 0))
			best = each;
	return best;
}

static struct fib_group *group_into(struct fib *fib, unsigned length, uint32_t tunnel)
{
	return fib_group_create(fib, length,
				&(struct next_hop){.kind = HOP_TUNNEL, .tunnel = tunnel}, 1, 1);
}

static void change(struct fib *fib, struct prefix_tree *tree, struct entry *entry, bool adds)
{
	const struct entry *wider = walk(&entry->prefix.address, entry->prefix.length);
	struct fib_group *old = entry->group;

	entry->group = adds ? group_into(fib, entry->prefix.length, entry - entries + 1) : NULL;
	fib_set(fib, &entry->prefix, entry->group ?: wider ? wider->group : NULL);
	prefix_tree_set(tree, &entry->prefix, adds ? entry : NULL);
	if (old)
		fib_group_destroy(fib, old);
	fib_free_garbage(fib_take_garbage(fib));
}

static void compare(const struct fib *fib, const struct prefix_tree *tree, struct entry *near)
{
	struct ip_address address = address_near(&near->prefix.address);
	const struct entry *best = walk(&address, 129);

	assert_int_equal(fib_lookup(fib, address.version, address.bits, address.bits)->tunnel,
			 best ? best - entries + 1 : 0);
	assert_ptr_equal(prefix_tree_match(tree, &address, 129), best);
	assert_ptr_equal(prefix_tree_match(tree, &address, near->prefix.length),
			 walk(&address, near->prefix.length));
	assert_ptr_equal(prefix_tree_find(tree, &near->prefix), near->group ? near : NULL);
	assert_ptr_equal(prefix_tree_next(tree, &near->prefix), walk_to_next(&near->prefix));
}

static void lookups_agree_with_a_walk(void **state)
{
	(void)state;
	for (unsigned seed = 1; seed <= SEEDS; seed++) {
		struct fib *fib = fib_create(NULL, 0);
		struct prefix_tree tree = {};

		srandom(seed);
		make_entries();
		for (unsigned i = 0; i < CHANGES + ROUTES; i++) {
			struct entry *entry =
				&entries[i < CHANGES ? random() % ROUTES : i - CHANGES];

			change(fib, &tree, entry, i < CHANGES && random() % 3);
			for (unsigned j = 0; j < 8; j++)
				compare(fib, &tree, j % 2 ? entry : &entries[random() % ROUTES]);
		}
		assert_true(!tree.count && !tree.roots[0] && !tree.roots[1]);
		for (unsigned i = 0; i < 2u << 16; i++)
			assert_false(fib->roots[i % 2]->slots[i / 2]);
		fib_destroy(fib);
	}
}

static struct ip_prefix parse(const char *text, unsigned length)
{
	struct ip_address address;

	assert_true(ip_address_parse(text, &address));
	return prefix_around(&address, length);
}

struct reader {
	const struct fib *fib;
	struct ip_address address;
	bool stop;
	uint64_t lookups, misses;
};

static void *look_up(void *argument)
{
	struct reader *reader = argument;
	union ip_bits bits = reader->address.bits;

	for (; !shared_load(reader->stop); shared_add(reader->lookups, 1))
		reader->misses += fib_lookup(reader->fib, 6, bits, bits)->kind != HOP_TUNNEL;
	return NULL;
}

static void a_reader_never_falls_between_routes_that_relieve_each_other(void **state)
{
	struct ip_prefix wide = parse("2001::", 16), narrow = parse("2001:db8::", 64);
	struct fib *fib = fib_create(NULL, 0);
	struct fib_group *wide_group = group_into(fib, 16, 1),
			 *narrow_group = group_into(fib, 64, 2);
	struct reader reader = {fib, narrow.address};
	struct ip_prefix aside = parse("2001:db8:0:1::", 64);
	pthread_t thread;

	(void)state;
	fib_set(fib, &aside, narrow_group); /* keeps the node, since nothing may be freed here */
	fib_set(fib, &wide, wide_group);
	assert_int_equal(pthread_create(&thread, NULL, look_up, &reader), 0);
	for (unsigned i = 0; i < HANDOVERS || shared_load(reader.lookups) < HANDOVERS; i++) {
		fib_set(fib, &narrow, narrow_group);
		fib_set(fib, &wide, NULL);
		fib_set(fib, &wide, wide_group);
		fib_set(fib, &narrow, wide_group);
	}
	shared_store(reader.stop, true);
	pthread_join(thread, NULL);
	assert_int_equal(reader.misses, 0);
	fib_destroy(fib);
}

static void only_a_change_near_a_watched_address_is_news(void **state)
{
	struct ip_prefix peer = parse("203.0.113.9", 24), other = parse("198.51.100.0", 24);
	struct fib *fib = fib_create(NULL, 0);
	struct fib_group *port =
		fib_group_create(fib, 24, &(struct next_hop){.kind = HOP_READY}, 1, 1);

	(void)state;
	fib_watch(fib, &peer.address);
	fib_set(fib, &other, port);
	struct fib_news news = fib_take_news(fib);

	assert_true(news.any && !news.watched && !news.protection);
	fib_set(fib, &other, group_into(fib, 24, 1));
	news = fib_take_news(fib);
	assert_true(!news.watched && news.protection);
	fib_set(fib, &peer, port);
	assert_true(fib_take_news(fib).watched);
	fib_watch(fib, &peer.address);
	fib_group_set(fib, port, &(struct next_hop){.kind = HOP_UNRESOLVED}, 1, 1);
	assert_true(fib_take_news(fib).watched);
	fib_destroy(fib);
}

static void a_spare_or_a_standby_tunnel_is_feasible(void **state)
{
	const struct next_hop hops[] = {{.kind = HOP_TUNNEL, .tunnel = 1},
					{.kind = HOP_TUNNEL, .tunnel = 2}};
	struct ip_prefix prefix = parse("10.0.0.0", 8);
	struct fib *fib = fib_create(NULL, 0);
	struct fib_group *elsewhere = group_into(fib, 16, 3);

	(void)state;
	fib_set(fib, &prefix, fib_group_create(fib, 8, hops, 1, 2));
	assert_true(fib_tunnel_is_feasible(fib, 4, prefix.address.bits, 2));
	assert_false(fib_tunnel_is_feasible(fib, 4, prefix.address.bits, 3));
	fib_group_destroy(fib, elsewhere);
	assert_true(fib_tunnel_is_feasible(fib, 4, prefix.address.bits, 3));
	fib_destroy(fib);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lookups_agree_with_a_walk),
		cmocka_unit_test(a_reader_never_falls_between_routes_that_relieve_each_other),
		cmocka_unit_test(only_a_change_near_a_watched_address_is_news),
		cmocka_unit_test(a_spare_or_a_standby_tunnel_is_feasible),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
