/*
 * No branch or address in a wide kernel depends on a secret.
 *
 * The compiled kernel is single-stepped, twice, with other keys, packets and nonces in the same
 * places. Branches show in the instruction pointer, and addresses are made of general registers
 * (the kernels have no gather instruction), so all of those must be equal after every instruction.
 */
#include <signal.h>
#include <string.h>
#include <ucontext.h>
#include <x86intrin.h>

#include "crypto/wide/gcm/gcm.h"
#include "crypto/wide/wide.h"
#include "tests/crypto/packets.h"

#define TRAP_FLAG 0x100
#define JOBS 34
#define KEYS 2

struct trace {
	uint64_t steps, digest;
};

static struct tested_kernel kernel;
static struct wide_state wide_state;
static struct test_key keys[KEYS];
static uint8_t packets[JOBS][1024];
static struct crypto_job jobs[JOBS], *sorted[JOBS];
static volatile struct trace trace;
static void (*traced)(void);

static void record_step(int signal, siginfo_t *info, void *context)
{
	const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	(void)signal, (void)info;
	trace.steps++;
	for (unsigned r = REG_R8; r <= REG_RIP; r++)
		trace.digest = (__rolq(trace.digest, 23) ^ registers[r]) * 0x9e3779b97f4a7c15;
}

static void step_through(void)
{
	__writeeflags(__readeflags() | TRAP_FLAG);
	traced();
	__writeeflags(__readeflags() & ~TRAP_FLAG);
}

/* In a context of its own, so that it starts from the same registers each time. */
static struct trace trace_of(void (*function)(void))
{
	static uint8_t stack[1 << 18];
	static ucontext_t caller, callee;

	sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = record_step, .sa_flags = SA_SIGINFO},
		  NULL);
	getcontext(&callee);
	memset(callee.uc_mcontext.gregs, 0, sizeof(callee.uc_mcontext.gregs));
	callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
	callee.uc_link = &caller;
	makecontext(&callee, step_through, 0);
	traced = function;
	trace = (struct trace){0};
	swapcontext(&caller, &callee);
	return trace;
}

/* The last of the jobs are a pair under one key, and the others alternate between two. */
static void use_keys(enum crypto_direction direction)
{
	for (unsigned i = 0; i < JOBS; i++) {
		const struct test_key *key = &keys[i < WIDE_LANES_MAX ? i % KEYS : 0];

		jobs[i].key = direction == CRYPTO_SEAL ? key->seal : key->open;
	}
}

static void draw_secrets(void)
{
	for (unsigned i = 0; i < KEYS; i++) {
		struct test_key drawn = test_key_create(keys[i].suite);

		memcpy(keys[i].seal, drawn.seal, 64 * drawn.seal->cache_lines);
		memcpy(keys[i].open, drawn.open, 64 * drawn.open->cache_lines);
		keys[i].seal->iv_base = 0; /* public: it is sent as the IV */
		test_key_destroy(&drawn);
	}
	random_fill((uint8_t *)packets, sizeof(packets));
	random_fill((uint8_t *)&wide_state.nonce, sizeof(wide_state.nonce));
	for (unsigned i = 0; i < JOBS; i++) {
		unsigned length = 24 + 16 * (i < 2 ? 19 : (JOBS + 3 - i) / 4);

		/* Past the end of GHASH's first span. */
		if (kernel.gcm && i < 2)
			length *= 3;
		jobs[i] = (struct crypto_job){NULL, packets[i], packets[i] + length, i, length};
		sorted[i] = &jobs[i];
	}
	use_keys(CRYPTO_SEAL);
}

static void seal(void)
{
	if (kernel.cbc)
		wide_seal(kernel.cbc, &wide_state, sorted, JOBS);
	else
		kernel.gcm->seal(sorted, JOBS);
}

static void open_all(void)
{
	if (kernel.cbc)
		wide_open(kernel.cbc, sorted, JOBS);
	else
		kernel.gcm->open(sorted, JOBS);
}

/* The same packets are forged each time, but in other places. */
static void draw_sealed_secrets(void)
{
	draw_secrets();
	seal();
	use_keys(CRYPTO_OPEN);
	for (unsigned i = 1; i < JOBS; i += 4)
		jobs[i].icv[random_below(12)] ^= 1 + random_below(255);
}

static bool traces_alike(void (*prepare)(void), void (*function)(void))
{
	struct trace traces[2];

	/* Lets the dynamic linker finish its work. */
	prepare();
	function();
	for (unsigned i = 0; i < 2; i++) {
		prepare();
		traces[i] = trace_of(function);
	}
	assert_true(traces[0].steps > 1000);
	return traces[0].steps == traces[1].steps && traces[0].digest == traces[1].digest;
}

static void sealing_does_not_depend_on_secrets(void **state)
{
	(void)state;
	assert_true(traces_alike(draw_secrets, seal));
}

static void opening_does_not_depend_on_secrets(void **state)
{
	(void)state;
	assert_true(traces_alike(draw_sealed_secrets, open_all));
}

static void look_up_by_key_byte(void)
{
	static volatile uint8_t table[256];

	for (unsigned i = 0; i < 1000; i++)
		table[keys[0].seal->schedule[i % 16]] |= 1;
}

static void a_secret_address_would_be_noticed(void **state)
{
	(void)state;
	assert_false(traces_alike(draw_secrets, look_up_by_key_byte));
}

static int run_under(const char *cipher, const char *integrity)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sealing_does_not_depend_on_secrets),
		cmocka_unit_test(opening_does_not_depend_on_secrets),
		cmocka_unit_test(a_secret_address_would_be_noticed),
	};
	int failures;

	for (unsigned i = 0; i < KEYS; i++)
		keys[i] = test_key_named(cipher, integrity, i);
	failures = cmocka_run_group_tests(tests, NULL, NULL);
	for (unsigned i = 0; i < KEYS; i++)
		test_key_destroy(&keys[i]);
	return failures;
}

int main(int argc, char **argv)
{
	kernel = kernel_or_skip(argc, argv);
	if (kernel.gcm)
		return run_under("aes256gcm16", NULL);
	return run_under("aes256", "sha1") + run_under("aes128", "sha256");
}
