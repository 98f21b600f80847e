// Package bench measures Penstock's CPU path beside its peers, in one run:
//
//	go test -run '^$' -bench . ./bench
//
// peers.py does the same for the GPU cases of "penstock bench".
package bench
