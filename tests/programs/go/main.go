// Every way in which Go moves between a goroutine's stack and the thread's. It is built as a
// program, with and without cgo, and as a library. With a number of milliseconds it spends that
// much CPU time in each way. With 0 it parks a thread in each way of cgo until its input ends.
package main

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

var (
	sink    int
	garbage []byte
	done    = make(chan int)
	ways    = []func(){spin, readClock, allocate, signalInGo, func() { go grow(done); <-done }}
	parker  func()
)

//go:noinline
func spin() {
	for i := 0; i < 200000; i++ {
		sink += i
	}
}

//go:noinline
func readClock() {
	for i := 0; i < 1000; i++ {
		sink += time.Now().Nanosecond()
	}
}

//go:noinline
func allocate() {
	for i := 0; i < 20; i++ {
		garbage = make([]byte, 40000)
	}
}

func recurse(depth int) int {
	if depth == 0 {
		return 0
	}
	return recurse(depth-1) + 1
}

//go:noinline
func grow(done chan int) { done <- recurse(1000) }

//go:noinline
func signalInGo() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	process, thread := syscall.Getpid(), syscall.Gettid()
	for i := 0; i < 100; i++ {
		syscall.Tgkill(process, thread, syscall.SIGWINCH)
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func run(milliseconds int) {
	if milliseconds == 0 {
		parker()
		return
	}
	for _, way := range ways {
		for end := cpuTime() + time.Duration(milliseconds)*time.Millisecond; cpuTime() < end; {
			way()
		}
	}
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	run(milliseconds)
}
