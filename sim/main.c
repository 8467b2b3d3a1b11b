/* The simulator's compiled core. `esplane sim` runs it; it is not for users to call. */
#include "sim/model.h"

#include <err.h>

int main(int argc, char **argv)
{
	static struct model model;

	if (argc != 4)
		errx(2, "usage: esplane-sim JOB COLUMNS RESULTS");
	job_read(&model, argv[1], argv[2]);
	model_run(&model);
	job_write(&model, argv[3]);
	return 0;
}
