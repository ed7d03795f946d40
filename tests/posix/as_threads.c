// SPDX-License-Identifier: MIT
/* Actors that pthread_create() starts. */

#include "actor.h"

#include <stdlib.h>

#include "tests/support/process.h"

bool actors_are_tasks(void)
{
	return getenv("KGO_THREADS_AS_TASKS");
}

static void *thread_main(void *actor)
{
	actor_main(actor);
	return nullptr;
}

void launch_actor(struct actor *actor)
{
	CHECK_EQ(pthread_detach(start_thread(thread_main, actor)), 0);
}
