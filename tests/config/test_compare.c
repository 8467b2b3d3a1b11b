/* A comparison names the key that was edited and no other, and knows which need a restart. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ctrl/config/config.h"
#include "tests/support/cmocka.h"

#define HEX "0102030405060708090a0b0c0d0e0f"

static const char site[] =
	"{cores: [0, 1], metrics: 9100, state_directory: state, default: discard,\n"
	" ports: {lan: {address: 192.0.2.1/24, gateway: 192.0.2.9}, wan: {device: a}},\n"
	" tunnels: [\n"
	"  {name: one, local: 203.0.113.1, remote: 203.0.113.2, interface: t0, mtu: 1400,\n"
	"   esp: {proposal: aes128-sha1,\n"
	"         in: {spi: 300, cipher_key: aa" HEX ", integrity_key: bbbbbbbbbb" HEX "}}},\n"
	"  {name: two, local: 203.0.113.3, remote: a.example, local_ts: 10.0.0.0/8,\n"
	"   remote_ts: 10.1.0.0/16, ike: {psk: sesame, local_id: me}}],\n"
	" policies: [{action: protect, tunnel: one, local_port: 22}],\n"
	" host: {allow: [{protocol: udp}]},\n"
	" qos: {classes: [{name: voice, match: {dscp: ef, tunnel: two}}]}}\n";

static const struct edit {
	const char *from, *to;
	const char *top, *inner; /* the keys named, of the whole and of its tunnels and ports */
	const char *restart;
} edits[] = {
	{"mtu: 1400", "MTU: 0x578, clamp_mss: yes", "", ""},
	{"directory: state", "directory: ./state", "", ""},
	{"directory: state", "directory: other", "state_directory", "", "state_directory"},
	{"[0, 1]", "[0, 2]", "cores", "", "cores"},
	{"9100", "0.0.0.0:9100", "metrics", "", "metrics"},
	{"default: discard", "default: host, workers: 2", "workers default", "", "workers"},
	{"1/24", "1/25", "ports", "address", "address"},
	{"2.9", "2.8", "ports", "gateway", "gateway"},
	{"device: a", "device: a, peer_mac: 0:0:0:0:0:0", "ports", "peer_mac", "peer_mac"},
	{"wan: {", "up: {role: wan, twin: esp-wan, ", "ports", "", "ports"},
	{"mtu: 1400", "clamp_mss: no", "tunnels", "mtu clamp_mss"},
	{"mtu: 1400", "mtu: 1400, lifetime: {hard: {bytes: 1}}", "tunnels", "lifetime.hard.bytes"},
	{"mtu: 1400", "mtu: 1400, qos: {rate: 1Mbit}", "tunnels", "qos"},
	{"113.1", "113.5", "tunnels", "local"},
	{"113.2", "113.5", "tunnels", "remote"},
	{"a.example", "any", "tunnels", "remote"},
	{"t0", "t1", "tunnels", "interface.name"},
	{"sha1", "sha1-esn", "tunnels", "esp.proposal"},
	{"in: {", "out: {", "tunnels", "esp.out esp.in"},
	{"0f,", "ff,", "tunnels", "esp.in.cipher_key"},
	{"0f}", "ff}", "tunnels", "esp.in.integrity_key"},
	{"sesame", "sesamE", "tunnels", "ike.psk"},
	{", local_id: me", "", "tunnels", "ike.local_id"},
	{"10.1.0.0/16", "[10.1.0.0/16, 10.2.0.0/16]", "tunnels", "remote_ts"},
	{"tunnel: one", "tunnel: two", "policies", ""},
	{"port: 22", "port: 22-23", "policies", ""},
	{"udp}", "udp}, {}", "host.allow", ""},
	{"dscp: ef", "dscp: cs1", "qos.classes", ""},
	{"tunnel: two", "tunnel: one", "qos.classes", ""},
};

static struct config *parse_edited(const char *from, const char *to)
{
	const char *at = strstr(site, from);
	char text[2 * sizeof(site)], error[CONFIG_ERROR_MAX];

	assert_non_null(at);
	snprintf(text, sizeof(text), "%.*s%s%s", (int)(at - site), site, to, at + strlen(from));
	struct config *config = config_parse("site", text, strlen(text), CONFIG_FOR_REPLAY, error);

	if (!config)
		fail_msg("%s", error);
	return config;
}

static void append_keys(char *names, bool differs, const struct config_changes *changes)
{
	assert_int_equal(differs, changes->count > 0);
	for (unsigned i = 0; i < changes->count; i++)
		sprintf(names + strlen(names), "%s%s", *names ? " " : "", changes->keys[i]);
}

static void check_edit(const struct config *a, const struct config *b, const struct edit *edit)
{
	char top[256] = "", inner[256] = "", error[CONFIG_ERROR_MAX] = "", key[32] = "";
	struct config_changes changes;

	append_keys(top, config_differs(a, b, &changes), &changes);
	for (unsigned i = 0; i < 2; i++) {
		append_keys(inner, config_port_differs(&a->ports[i], &b->ports[i], &changes),
			    &changes);
		append_keys(inner, config_tunnel_differs(&a->tunnels[i], &b->tunnels[i], &changes),
			    &changes);
	}
	assert_string_equal(top, edit->top);
	assert_string_equal(inner, edit->inner);
	if (!config_needs_no_restart(a, b, error))
		assert_int_equal(sscanf(strstr(error, "a change"), "a change to %31s", key), 1);
	assert_string_equal(key, edit->restart ?: "");
}

static void each_edit_is_named_in_both_directions(__attribute__((unused)) void **state)
{
	for (size_t i = 0; i < sizeof(edits) / sizeof(*edits); i++) {
		struct config *old = parse_edited("", "");
		struct config *next = parse_edited(edits[i].from, edits[i].to);

		check_edit(old, next, &edits[i]);
		check_edit(next, old, &edits[i]);
		config_free(old);
		config_free(next);
	}
}

static void a_new_key_in_the_same_file_is_a_change(__attribute__((unused)) void **state)
{
	char path[] = "/tmp/esplane-psk-XXXXXX", key[64];
	int file = mkstemp(path);

	snprintf(key, sizeof(key), "psk_file: %s", path);
	assert_int_equal(pwrite(file, "first", 5, 0), 5);
	struct config *old = parse_edited("psk: sesame", key);
	struct config *same = parse_edited("psk: sesame", key);

	assert_int_equal(pwrite(file, "other", 5, 0), 5);
	struct config *next = parse_edited("psk: sesame", key);

	close(file);
	unlink(path);
	check_edit(old, same, &(struct edit){.top = "", .inner = ""});
	check_edit(old, next, &(struct edit){.top = "tunnels", .inner = "ike.psk_file"});
	config_free(old);
	config_free(same);
	config_free(next);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_edit_is_named_in_both_directions),
		cmocka_unit_test(a_new_key_in_the_same_file_is_a_change),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
