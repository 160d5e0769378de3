/*
 * Telling apart the causes of a query cancel.
 */
#ifndef RETENTION_CANCEL_H
#define RETENTION_CANCEL_H

/* The state of the enclosing watch, which cancel_watch_end() restores. */
typedef struct CancelWatch
{
	bool outer_timed_out;
} CancelWatch;

extern CancelWatch cancel_watch_begin(void);
extern void cancel_watch_end(CancelWatch watch);
extern bool cancel_saw_lock_timeout(void);
extern void cancel_check_missed(void);

extern void cancel_run_interruptible(void (*body)(void *arg), void *arg, bool *was_interrupted);
extern void cancel_check_interrupt(void);
extern void cancel_send_interrupt(pid_t pid);

#endif
