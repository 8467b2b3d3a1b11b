/*
 * Preloaded, it gives ipsec-mb the fault that Debian 13's has on AVX-512: DES jobs that are in its
 * lanes together get the start of each other's output, while a lone job is right. With
 * LIBRARY_FAULT=everywhere its SSE code has the fault too.
 */
#include <dlfcn.h>
#include <intel-ipsec-mb.h>
#include <stdlib.h>
#include <string.h>

static IMB_MGR widest, narrow; /* their real functions */
static __thread uint8_t *neighbour;

static const IMB_MGR *real(const IMB_MGR *manager)
{
	return manager->used_arch == IMB_ARCH_SSE && narrow.flush_job ? &narrow : &widest;
}

static IMB_JOB *mix_up(IMB_JOB *job)
{
	uint8_t block[8];

	if (!job || (job->cipher_mode != IMB_CIPHER_DES && job->cipher_mode != IMB_CIPHER_DES3))
		return job;
	if (neighbour) {
		memcpy(block, neighbour, sizeof(block));
		memcpy(neighbour, job->dst, sizeof(block));
		memcpy(job->dst, block, sizeof(block));
	}
	neighbour = neighbour ? NULL : job->dst;
	return job;
}

static IMB_JOB *submit(IMB_MGR *manager)
{
	return mix_up(real(manager)->submit_job_nocheck(manager));
}

static IMB_JOB *flush(IMB_MGR *manager)
{
	IMB_JOB *job = mix_up(real(manager)->flush_job(manager));

	neighbour = job ? neighbour : NULL;
	return job;
}

static void spoil(IMB_MGR *manager, IMB_MGR *kept)
{
	if (manager->flush_job == flush)
		return;
	kept->submit_job_nocheck = manager->submit_job_nocheck;
	kept->flush_job = manager->flush_job;
	manager->submit_job_nocheck = submit;
	manager->flush_job = flush;
}

void init_mb_mgr_auto(IMB_MGR *manager, IMB_ARCH *arch)
{
	((void (*)(IMB_MGR *, IMB_ARCH *))dlsym(RTLD_NEXT, __func__))(manager, arch);
	spoil(manager, &widest);
}

void init_mb_mgr_sse(IMB_MGR *manager)
{
	((void (*)(IMB_MGR *))dlsym(RTLD_NEXT, __func__))(manager);
	if (!strcmp(getenv("LIBRARY_FAULT") ?: "", "everywhere"))
		spoil(manager, &narrow);
}
