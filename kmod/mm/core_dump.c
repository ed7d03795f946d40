// SPDX-License-Identifier: GPL-2.0
/*
 * Core dumps of a process with stack arenas. Linux dumps a VMA whole or not at all, visits each of
 * its pages, and writes a hole to a pipe as zeros. So the module wraps the process's binary format,
 * has Linux omit the arenas, and adds a segment for each run of used pages:
 *
 *	ELF header and program headers, of Linux's segments and of the runs
 *	Linux's core file, unchanged; nothing refers to its own headers
 *	the pages of the runs
 *
 * A pipe cannot seek, so Linux's headers are first captured in a dry run.
 */

#include <linux/anon_inodes.h>
#include <linux/binfmts.h>
#include <linux/coredump.h>
#include <linux/elf.h>
#include <linux/file.h>
#include <linux/generic-radix-tree.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uio.h>

#include "kmod/mm/core_dump.h"
#include "kmod/mm/used_pages.h"

/* The start of the file that Linux would write. */
struct kgo_core_headers {
	struct elf64_hdr file;
	/* The notes, then each entry of cprm->vma_meta, then the architecture's own segments. */
	struct elf64_phdr segments[];
};

struct kgo_core_run {
	struct kgo_page_run pages;
	unsigned int segment; /* the index of its arena in kgo_core_headers.segments */
};

struct kgo_core {
	struct coredump_params *cprm;

	GENRADIX(struct kgo_core_run) runs; /* in the order of the segments */
	unsigned int nr_runs;

	struct kgo_core_headers *headers;
	size_t headers_size;
	unsigned int nr_segments;

	/* File offsets. */
	loff_t linux_start, linux_end, runs_start;
};

/* The format of 64-bit ELF programs, which is not exported. */
static struct linux_binfmt *kgo_elf_binfmt;

/* Adds the runs of the arena that entry @index of vma_meta describes, until memory is exhausted. */
static void kgo_core_add_runs(struct kgo_core *core, int index)
{
	struct core_vma_metadata *meta = &core->cprm->vma_meta[index];
	struct kgo_page_run pages = { .end = meta->start };

	while (core->nr_runs < INT_MAX && kgo_find_used_pages(pages.end, meta->end, &pages)) {
		struct kgo_core_run *run;

		run = genradix_ptr_alloc(&core->runs, core->nr_runs, GFP_KERNEL_ACCOUNT);
		if (!run)
			return;
		*run = (struct kgo_core_run){ pages, index + 1 };
		core->nr_runs++;
	}
}

/* Removes the arenas from Linux's part of the dump, and lists their runs. */
static void kgo_core_take_arenas(struct kgo_core *core)
{
	struct coredump_params *cprm = core->cprm;

	for (int i = 0; i < cprm->vma_count; i++) {
		struct core_vma_metadata *meta = &cprm->vma_meta[i];

		if (!kgo_address_is_in_arena(meta->start))
			continue;
		if (!(meta->flags & VM_DONTDUMP) &&
		    (cprm->mm_flags & (BIT(MMF_DUMP_ANON_PRIVATE) | BIT(MMF_DUMP_MAPPED_PRIVATE))))
			kgo_core_add_runs(core, i);
		cprm->vma_data_size -= meta->dump_size;
		meta->dump_size = 0;
	}
}

/* Once the buffer is full, a short write ends the dry run. */
static ssize_t kgo_core_capture_write(struct kiocb *iocb, struct iov_iter *from)
{
	struct kgo_core *core = iocb->ki_filp->private_data;
	size_t size = copy_from_iter((void *)core->headers + iocb->ki_pos,
				     core->headers_size - iocb->ki_pos, from);

	iocb->ki_pos += size;
	return size;
}

static const struct file_operations kgo_core_capture_fops = {
	.owner = THIS_MODULE,
	.write_iter = kgo_core_capture_write,
};

/* Fills @core->headers and sets @core->nr_segments. Returns false on failure. */
static bool kgo_core_capture_headers(struct kgo_core *core)
{
	struct coredump_params dry_run = *core->cprm;
	/* arm64 adds a segment of memory tags for a VMA that has them. */
	size_t max_segments = 1 + 2UL * dry_run.vma_count;
	size_t notes_offset;

	core->headers_size = struct_size(core->headers, segments, max_segments);
	core->headers = kvzalloc(core->headers_size, GFP_KERNEL_ACCOUNT);
	if (!core->headers)
		return false;
	dry_run.file = anon_inode_getfile("[kgo]", &kgo_core_capture_fops, core, O_WRONLY);
	if (IS_ERR(dry_run.file))
		return false;
	dry_run.limit = RLIM_INFINITY;
	kgo_elf_binfmt->core_dump(&dry_run);
	fput(dry_run.file);

	/* The notes follow the program headers, whose number may exceed the range of e_phnum. */
	notes_offset = core->headers->segments[0].p_offset;
	core->nr_segments = (notes_offset - sizeof(struct elf64_hdr)) / sizeof(struct elf64_phdr);
	return core->headers->segments[0].p_type == PT_NOTE && notes_offset <= dry_run.written &&
	       core->nr_segments <= max_segments;
}

static loff_t kgo_core_get_segments_end(struct kgo_core *core)
{
	return struct_size(core->headers, segments, core->nr_segments + core->nr_runs);
}

static void kgo_core_set_offsets(struct kgo_core *core)
{
	struct elf64_phdr *last = &core->headers->segments[core->nr_segments - 1];

	/* A section header may follow our program headers, and Linux's last segment. */
	core->linux_start = PAGE_ALIGN(kgo_core_get_segments_end(core) + sizeof(struct elf64_shdr));
	core->linux_end = core->linux_start + last->p_offset + last->p_filesz;
	core->runs_start = PAGE_ALIGN(core->linux_end + sizeof(struct elf64_shdr));
}

/*
 * Emits the program headers. An arena's segment is split at the start of each of its runs. The part
 * of a segment beyond p_filesz reads as zeros, so the whole arena stays readable.
 */
static bool kgo_core_emit_segments(struct kgo_core *core)
{
	loff_t run_offset = core->runs_start;
	unsigned int next_run = 0;

	for (unsigned int i = 0; i < core->nr_segments; i++) {
		struct elf64_phdr segment = core->headers->segments[i];
		unsigned long end = segment.p_vaddr + segment.p_memsz;

		segment.p_offset += core->linux_start;
		for (; next_run < core->nr_runs; next_run++) {
			struct kgo_core_run *run = genradix_ptr(&core->runs, next_run);

			if (run->segment != i)
				break;
			segment.p_memsz = run->pages.start - segment.p_vaddr;
			if (!dump_emit(core->cprm, &segment, sizeof(segment)))
				return false;
			segment.p_offset = run_offset;
			segment.p_vaddr = run->pages.start;
			segment.p_filesz = run->pages.end - run->pages.start;
			segment.p_memsz = end - run->pages.start;
			run_offset += segment.p_filesz;
		}
		if (!dump_emit(core->cprm, &segment, sizeof(segment)))
			return false;
		cond_resched();
	}
	return true;
}

static bool kgo_core_emit_headers(struct kgo_core *core)
{
	/* From PN_XNUM segments on, their number is in the first section header. */
	struct elf64_shdr section = { .sh_size = 1, .sh_info = core->nr_segments + core->nr_runs };
	struct elf64_hdr file = core->headers->file;

	file.e_phnum = min_t(u32, section.sh_info, PN_XNUM);
	if (file.e_phnum == PN_XNUM) {
		file.e_shoff = kgo_core_get_segments_end(core);
		file.e_shentsize = sizeof(section);
		file.e_shnum = 1;
	}
	return dump_emit(core->cprm, &file, sizeof(file)) && kgo_core_emit_segments(core) &&
	       dump_emit(core->cprm, &section, sizeof(section));
}

/*
 * Returns false if Linux's part is longer than the headers state. That takes a mapped file whose path,
 * which is in the notes, has grown since the dry run.
 */
static bool kgo_core_emit_linux_part(struct kgo_core *core)
{
	struct coredump_params *cprm = core->cprm;

	dump_skip_to(cprm, core->linux_start);
	cprm->pos -= core->linux_start;
	kgo_elf_binfmt->core_dump(cprm);
	cprm->pos += core->linux_start;
	if (cprm->pos + cprm->to_skip <= core->linux_end + sizeof(struct elf64_shdr))
		return true;
	pr_warn_ratelimited("kgo: the core dump of process %d is invalid: its notes changed size\n",
			    task_tgid_nr(current));
	return false;
}

static bool kgo_core_emit_run(struct kgo_core *core, struct kgo_page_run *pages, void *buffer)
{
	for (unsigned long address = pages->start; address < pages->end; address += PAGE_SIZE) {
		if (access_process_vm(current, address, buffer, PAGE_SIZE, FOLL_FORCE) != PAGE_SIZE)
			dump_skip(core->cprm, PAGE_SIZE);
		else if (!dump_emit(core->cprm, buffer, PAGE_SIZE))
			return false;
		cond_resched();
	}
	return true;
}

static void kgo_core_emit_runs(struct kgo_core *core)
{
	void *buffer = kmalloc(PAGE_SIZE, GFP_KERNEL_ACCOUNT);

	if (!buffer)
		return;
	dump_skip_to(core->cprm, core->runs_start);
	for (unsigned int i = 0; i < core->nr_runs; i++) {
		if (!kgo_core_emit_run(core, &genradix_ptr(&core->runs, i)->pages, buffer))
			break;
	}
	kfree(buffer);
}

/* Like Linux's own function, it returns 1 for a dump that is truncated too. */
static int kgo_core_dump(struct coredump_params *cprm)
{
	struct kgo_core core = { .cprm = cprm };
	int has_dumped = 1;

	kgo_core_take_arenas(&core);
	if (core.nr_runs && kgo_core_capture_headers(&core)) {
		kgo_core_set_offsets(&core);
		if (kgo_core_emit_headers(&core) && kgo_core_emit_linux_part(&core))
			kgo_core_emit_runs(&core);
	} else {
		has_dumped = kgo_elf_binfmt->core_dump(cprm);
	}
	kvfree(core.headers);
	genradix_free(&core.runs);
	return has_dumped;
}

/* It is not registered, so it never loads a program. */
static struct linux_binfmt kgo_binfmt = {
	.module = THIS_MODULE,
	.core_dump = kgo_core_dump,
	.min_coredump = ELF_EXEC_PAGESIZE,
};

/*
 * Makes the module write the core dumps of the current process, and of its later forks. Their
 * address spaces then hold a reference to the module. That cannot be undone before they are freed,
 * because fork() and a core dump read mm->binfmt without a lock.
 */
void kgo_core_dump_attach(void)
{
	struct linux_binfmt *binfmt = current->mm->binfmt;

	mmap_assert_write_locked(current->mm);
	/* Skip this module's format or another module's, and that of 32-bit programs. */
	if (!binfmt || binfmt->module || !binfmt->core_dump || current->mm->task_size <= SZ_4G)
		return;
	cmpxchg(&kgo_elf_binfmt, NULL, binfmt);
	if (binfmt == READ_ONCE(kgo_elf_binfmt))
		set_binfmt(&kgo_binfmt);
}
