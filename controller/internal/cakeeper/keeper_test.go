package cakeeper

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/controller/internal/app/apptest"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// writesPerRotation is publish, switch and retire in the Secret, and publish, reorder and retire in each of two bundles.
const writesPerRotation = 9

func TestTwentyYearsWithNeverAnUntrustedCertificate(t *testing.T) {
	w := newWorld(t, 1, 3)
	seen := map[string]bool{}
	for range 20 * 4 {
		w.run(year / 4)
		seen[string(w.secret.value[corev1.TLSPrivateKeyKey])] = true
		w.replicas[w.random.IntN(3)] = w.newReplica()
	}
	w.run(30 * day)
	w.converged()
	if len(seen) != 30 {
		t.Errorf("%d CAs in twenty years; one every eight months makes 30", len(seen))
	}
}

func TestShortLifetimesRotateInTime(t *testing.T) {
	w := newWorld(t, 1, 2)
	w.settings.CALifetime.Duration, w.settings.ServingLifetime.Duration = time.Minute, 10*time.Second
	w.run(39 * time.Second)
	for range 5 {
		before := w.converged()
		w.run(40 * time.Second)
		if w.converged().Cert.Equal(before.Cert) {
			t.Fatal("no rotation in two thirds of a lifetime")
		}
	}
}

func TestShortenedLifetimeTakesEffect(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.run(100 * day)
	w.settings.CALifetime.Duration = 30 * day
	w.run(2 * day)
	if left := w.converged().Cert.NotAfter.Sub(w.clock.Now()); left != 28*day {
		t.Errorf("the CA has %s left", left)
	}
}

func TestNothingIsWrittenAtRest(t *testing.T) {
	w := newWorld(t, 1, 3)
	w.run(time.Minute)
	w.editSecret(func(data map[string][]byte) { data["note"] = []byte("another tool's") })
	w.replicas[0], w.writes = w.newReplica(), 0
	w.run(200 * day)
	if w.writes != 0 {
		t.Errorf("%d writes with nothing to do", w.writes)
	}
	w.run(100 * day)
	if w.writes != writesPerRotation || w.secret.value["note"] == nil {
		t.Errorf("a rotation took %d writes, and left the foreign key as %q", w.writes, w.secret.value["note"])
	}
}

func TestCrashAtEveryStep(t *testing.T) {
	const writesAtFirstStart = 3
	for _, replicas := range []int{1, 3} {
		for crashAt := 1; crashAt <= writesAtFirstStart+writesPerRotation; crashAt++ {
			t.Run(fmt.Sprintf("%d replicas, write %d", replicas, crashAt), func(t *testing.T) {
				w := newWorld(t, uint64(crashAt), replicas)
				var crashed bool
				w.afterWrite = func() error {
					if w.writes == crashAt {
						crashed = true
						panic("crash")
					}
					return nil
				}
				end := w.clock.Now().Add(year + day)
				func() {
					defer func() { _ = recover() }()
					w.run(year)
				}()
				if !crashed {
					t.Fatal("the write never came")
				}
				// All but the last are replaced; it serves on as it was, and must stay trusted.
				for i := range max(1, replicas-1) {
					w.replicas[i] = w.newReplica()
				}
				w.run(end.Sub(w.clock.Now()))
				w.converged()
			})
		}
	}
}

// Replicas start at different times, and run in the middle of each other's passes, while calls fail and answers get lost.
func TestStaggeredReplicasInterleave(t *testing.T) {
	for seed := range uint64(8) {
		w := newWorld(t, seed, 1)
		var nested bool
		w.beforeCall = func() error {
			if !nested && w.random.IntN(6) == 0 {
				nested = true
				other := w.newReplica()
				for range w.random.IntN(4) {
					_, _ = other.step(t.Context(), w.settings)
				}
				if len(w.replicas) < 3 {
					w.replicas = append(w.replicas, other)
				}
				nested = false
			}
			if w.random.IntN(25) == 0 {
				return errors.New("the API server is away")
			}
			return nil
		}
		w.afterWrite = w.beforeCall
		w.run(year + 200*day)
		w.beforeCall = func() error { return nil }
		w.run(time.Minute)
		w.converged()
	}
}

func TestStalledReplicaStaysTrustedThroughTheGrace(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.run(time.Minute)
	old := w.converged()
	w.run(year/3*2 + day - time.Hour)
	for _, bundle := range w.bundles {
		if roots := apptest.Must(pki.ParseCerts(bundle.value)); len(roots) != 2 || !pki.Contains(roots, old.Cert) {
			t.Error("the old CA was retired within a serving lifetime of the switch")
		}
	}
}

func TestNoSwitchWhileABundleCannotBeWritten(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.run(time.Minute)
	old := w.converged()
	w.clock.Step(year / 3 * 2)
	w.replicas[0].holders[1] = readOnly{w.replicas[0].holders[1]}
	w.run(time.Minute)
	if served, _ := w.replicas[0].serving.Get(); !served.Cert.Equal(old.Cert) {
		t.Error("switched before the new CA was published everywhere")
	}
}

func TestServesThoughOneBundleCannotBeMended(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.tampered = true
	w.replicas[0].holders[1] = readOnly{w.replicas[0].holders[1]}
	w.settle()
	if _, ok := w.replicas[0].serving.Get(); ok {
		t.Error("served before trying to mend the bundle")
	}
	w.run(10 * time.Second)
	if _, ok := w.replicas[0].serving.Get(); !ok {
		t.Error("one refused write keeps every webhook down")
	}
}

func TestRecoversFromExpiryWhileDown(t *testing.T) {
	w := newWorld(t, 1, 2)
	w.run(time.Minute)
	w.replicas = []*keeper{w.newReplica(), w.newReplica()}
	w.clock.Step(2 * year)
	w.run(time.Minute)
	w.converged()
}

func TestRepairsTampering(t *testing.T) {
	stranger := func(w *world) *pki.Authority { return apptest.Must(pki.NewRoot("stranger", w.clock.Now(), year)) }
	for name, test := range map[string]struct {
		tamper func(*world)
		// breaksTrust says that the damage itself cuts the replicas off, until they mend it.
		breaksTrust, replacesCA bool
	}{
		"Secret emptied": {tamper: func(w *world) { w.secret.set(nil) }},
		"key damaged": {tamper: func(w *world) {
			w.editSecret(func(data map[string][]byte) { data[corev1.TLSPrivateKeyKey] = stranger(w).KeyPEM() })
		}},
		"ca.crt replaced": {tamper: func(w *world) {
			w.editSecret(func(data map[string][]byte) { data[names.CABundleKey] = stranger(w).CertPEM() })
		}},
		"CA replaced":     {replacesCA: true, tamper: func(w *world) { w.secret.set(state{current: stranger(w)}.encode(nil)) }},
		"bundle extended": {tamper: func(w *world) { w.bundles[0].set(slices.Concat(w.bundles[0].value, stranger(w).CertPEM())) }},
		"bundle emptied":  {breaksTrust: true, tamper: func(w *world) { w.bundles[1].set(nil) }},
		"bundles replaced": {breaksTrust: true, tamper: func(w *world) {
			w.bundles[0].set(stranger(w).CertPEM())
			w.bundles[1].set([]byte("rubbish"))
		}},
	} {
		for seed := range uint64(4) {
			t.Run(fmt.Sprintf("%s/with a survivor/%d", name, seed), func(t *testing.T) {
				w := newWorld(t, seed, 1)
				w.run(day)
				before := w.converged()
				w.replicas = append(w.replicas, w.newReplica())
				w.tampered = test.breaksTrust
				test.tamper(w)
				w.settle() // no time passes
				w.tampered = false
				w.run(2 * day)
				if replaced := !w.converged().Cert.Equal(before.Cert); replaced != test.replacesCA {
					t.Errorf("CA replaced: %t", replaced)
				}
			})
		}
		t.Run(name+"/with no survivor", func(t *testing.T) {
			w := newWorld(t, 1, 1)
			w.run(day)
			w.replicas = []*keeper{w.newReplica(), w.newReplica()}
			test.tamper(w)
			w.run(10 * time.Second)
			if _, ok := w.replicas[0].serving.Get(); !ok {
				t.Error("not serving after ten seconds")
			}
			w.run(2 * day)
			w.converged()
		})
	}
}
