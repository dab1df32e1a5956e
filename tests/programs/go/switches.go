// Every way in which Go moves between a goroutine's stack and the thread's. It is built as a
// program and as a library. With a number of milliseconds it spends that much CPU time in each
// way. With 0 it parks a thread in each until its input ends.
package main

/*
#cgo LDFLAGS: -rdynamic
void c_nothing(void);
void c_spin(void);
void c_wait(void);
void c_nest(int depth, int job);
void c_call_back_often(void);
void c_run_thread(int job);
void c_raise(void);
*/
import "C"

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

// What the innermost callback does.
const (
	spinning = iota
	callingC
	usingSystem
	waitingInC
	waitingInGo
	waitingForChannel
)

var (
	sink    int
	garbage []byte
	arrived = make(chan bool, 16)
	never   = make(chan bool)
)

//go:noinline
func spin() {
	for i := 0; i < 200000; i++ {
		sink += i
	}
}

//go:noinline
func callC() { C.c_spin() }

//go:noinline
func callOften() {
	for i := 0; i < 1000; i++ {
		C.c_nothing()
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

//go:noinline
func signalInC() { C.c_raise() }

//go:noinline
func waitInC() { C.c_wait() }

//go:noinline
func waitInGo() { syscall.Read(0, make([]byte, 1)) }

//go:noinline
func waitForChannel() { <-never }

//export goNothing
func goNothing() {}

//export goNest
func goNest(depth, job C.int) {
	if depth > 1 {
		C.c_nest(depth-1, job)
		return
	}
	if job >= waitingInC {
		arrived <- true
	}
	switch job {
	case spinning:
		spin()
	case callingC:
		callC()
	case usingSystem:
		readClock()
		allocate()
	case waitingInC:
		waitInC()
	case waitingInGo:
		waitInGo()
	case waitingForChannel:
		waitForChannel()
	}
}

//go:noinline
func nest(job C.int) { C.c_nest(12, job) }

//go:noinline
func callBackOften() { C.c_call_back_often() }

//go:noinline
func runThread(job C.int) { C.c_run_thread(job) }

//go:noinline
func park() {
	go waitInC()
	for job := C.int(waitingInC); job <= waitingForChannel; job++ {
		go nest(job)
		go runThread(job)
		<-arrived
		<-arrived
	}
	os.Stdout.WriteString("ready\n")
	waitInGo()
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//export goRun
func goRun(milliseconds C.int) {
	if milliseconds == 0 {
		park()
		return
	}
	done := make(chan int)
	for _, way := range []func(){
		spin, callC, callOften, callBackOften, readClock, allocate, signalInGo, signalInC,
		func() { go grow(done); <-done },
		func() { nest(spinning) },
		func() { nest(callingC) },
		func() { nest(usingSystem) },
		func() { runThread(spinning) },
		func() { runThread(callingC) },
	} {
		for end := cpuTime() + time.Duration(milliseconds)*time.Millisecond; cpuTime() < end; {
			way()
		}
	}
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	goRun(C.int(milliseconds))
}
