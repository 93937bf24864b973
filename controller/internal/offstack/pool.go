package offstack

import "sync"

// A Job is work for a Pool. It may block, and must not panic.
type Job interface{ Run() }

// A Pool runs many short jobs on few goroutines, which costs less than waking or starting one for each. While any job waits, a spare
// goroutine is ready to take it, so a job that blocks delays no other. The zero Pool is ready to use, and an idle one has no goroutine.
type Pool struct {
	mu    sync.Mutex
	queue []Job
	// spare says that a goroutine has been started, and has yet to look at the queue.
	spare bool
}

// Go has the job run soon. It never blocks.
func (p *Pool) Go(job Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = append(p.queue, job)
	p.keepSpare()
}

func (p *Pool) keepSpare() {
	if !p.spare && len(p.queue) > 0 {
		p.spare = true
		go p.work()
	}
}

func (p *Pool) work() {
	p.mu.Lock()
	p.spare = false
	for len(p.queue) > 0 {
		job := p.queue[0]
		p.queue[0], p.queue = nil, p.queue[1:]
		p.keepSpare()
		p.mu.Unlock()
		job.Run()
		p.mu.Lock()
	}
	p.mu.Unlock()
}
