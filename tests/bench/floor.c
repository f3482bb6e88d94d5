// The least that one blocking thread per device can cost: it sleeps until its slot, writes the
// request and reads the reply. It parses, encodes and forwards nothing.
//
// Each line of the file in argv[1] is a device: address, port, path, body size, interval in ms, and
// 1 if it closes every connection.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SLOT_MS = 100, BUFFER_BYTES = 65536, STACK_BYTES = 262144 };

struct device {
    char address[16], path[64];
    int port, closes;
    long size, interval_ms, due_ms;
};

static void *poll_device(void *argument) {
    struct device *d = argument;
    struct sockaddr_in to = {AF_INET, htons(d->port), {inet_addr(d->address)}, {0}};
    char request[160], buffer[BUFFER_BYTES];
    int length = sprintf(request, "GET %s HTTP/1.1\r\nHost: %s:%d\r\n\r\n", d->path, d->address, d->port);
    for (int fd = -1;; d->due_ms += d->interval_ms) {
        struct timespec due = {d->due_ms / 1000, d->due_ms % 1000 * 1000000};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        if (fd < 0 && connect(fd = socket(AF_INET, SOCK_STREAM, 0), (void *)&to, sizeof to)) exit(2);
        if (write(fd, request, length) != length) exit(3);
        long got = read(fd, buffer, sizeof buffer);
        char *blank = got > 0 ? memmem(buffer, got, "\r\n\r\n", 4) : NULL;
        if (!blank) exit(4);
        for (long left = blank + 4 - buffer + d->size - got; left > 0; left -= got)
            if ((got = read(fd, buffer, sizeof buffer)) <= 0) exit(5);
        if (d->closes) close(fd), fd = -1;
    }
}

int main(int count, char **arguments) {
    FILE *list = count == 2 ? fopen(arguments[1], "r") : NULL;
    if (!list) return 1;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    for (long index = 0;; index++) {
        struct device *d = malloc(sizeof *d);
        pthread_t thread;
        if (fscanf(list, "%15s %d %63s %ld %ld %d", d->address, &d->port, d->path, &d->size, &d->interval_ms, &d->closes) != 6) break;
        d->due_ms = (now.tv_sec + 2) * 1000 + index * SLOT_MS % d->interval_ms;
        if (pthread_create(&thread, &small, poll_device, d)) return 1;
    }
    pause();
}
