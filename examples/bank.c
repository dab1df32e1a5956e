/*
 * A program that is slow though it hardly runs, for docs/guides/waiting.md. Four tellers share a
 * lock, and hold it during a slow call. -DAUDIT_UNLOCKED mends that. Eight more threads have no
 * work.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

enum {
    TELLERS = 4,
    MAILERS = 8,
    DEPOSITS = 50
};

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static long balance;
static sem_t letters;

/* The sleep stands for a call to another service. */
__attribute__((noinline)) static void send_audit_record(void)
{
    if (usleep(5000))
        perror("usleep");
}

__attribute__((noinline)) long deposit(long cents);

long deposit(long cents)
{
    pthread_mutex_lock(&ledger);
    long new_balance = balance += cents;
#ifdef AUDIT_UNLOCKED
    pthread_mutex_unlock(&ledger);
    send_audit_record();
#else
    send_audit_record();
    pthread_mutex_unlock(&ledger);
#endif
    return new_balance;
}

static void *serve_customers(void *unused)
{
    for (int i = 0; i < DEPOSITS; i++) {
        deposit(100);
        usleep(1000); /* until the next customer comes */
    }
    return unused;
}

static void *send_letters(void *unused)
{
    while (sem_wait(&letters) == 0)
        puts("a letter");
    return unused;
}

static pthread_t start(const char *pool, int number, void *(*work)(void *))
{
    pthread_t thread;
    char name[16];
    (void)snprintf(name, sizeof name, "%s-%d", pool, number);
    if (pthread_create(&thread, NULL, work, NULL))
        _exit(1);
    pthread_setname_np(thread, name);
    return thread;
}

int main(void)
{
    pthread_t tellers[TELLERS];
    sem_init(&letters, 0, 0);
    for (int i = 0; i < MAILERS; i++)
        start("mailer", i, send_letters);
    for (int i = 0; i < TELLERS; i++)
        tellers[i] = start("teller", i, serve_customers);
    for (int i = 0; i < TELLERS; i++)
        pthread_join(tellers[i], NULL);
    printf("balance: %ld\n", balance);
    return 0;
}
