// What every long-running service needs: work queues, leader election, shared informers, logs, Events, metrics and
// probes, and the manifests that install it. It imports only kube/ and below, and decides nothing about objects.
//
// A process has one `Runtime`. A service runs until its client's signal is aborted, and under an election that client
// writes only while the Lease is held.

export {};
