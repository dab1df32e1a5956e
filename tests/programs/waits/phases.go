// The first four phases of phases.c. The waiter is locked to its thread, so the thread waits with it.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"
)

var (
	length time.Duration
	mutex  sync.Mutex
	orders = make(chan bool, 1)
	data   [2]int
)

func on_cpu() {
	for end := time.Now().Add(length); time.Now().Before(end); {
	}
}

func asleep() {
	time.Sleep(length)
}

func on_mutex() {
	orders <- true
	mutex.Lock()
}

func on_pipe() {
	orders <- true
	_, _ = syscall.Read(data[0], make([]byte, 1))
}

var source, sink, _ = os.Pipe()

// Go's own files wait in its poller, and not in read.
func on_polled_pipe() {
	orders <- true
	_, _ = source.Read(make([]byte, 1))
}

func release_mutex() {
	mutex.Unlock()
}

func fill_pipe() {
	_, _ = syscall.Write(data[1], []byte("x"))
}

func fill_polled_pipe() {
	_, _ = sink.Write([]byte("x"))
}

func measure(name string, phase func()) {
	start := time.Now()
	phase()
	fmt.Println(name, time.Since(start).Seconds())
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	length = time.Duration(milliseconds) * time.Millisecond
	if syscall.Pipe(data[:]) != nil {
		os.Exit(1)
	}
	mutex.Lock()
	go func() {
		for _, answer := range []func(){release_mutex, fill_pipe, fill_polled_pipe} {
			<-orders
			time.Sleep(length)
			answer()
		}
	}()
	runtime.LockOSThread()
	measure("on_cpu", on_cpu)
	measure("asleep", asleep)
	measure("on_mutex", on_mutex)
	measure("on_pipe", on_pipe)
	measure("on_polled_pipe", on_polled_pipe)
}
