// The Kubernetes client: kubeconfig and credentials, HTTP, discovery, informers and Leases. It imports only objects/
// and base/, and knows nothing of apps.
//
// `Client` reads and `Writer` writes, with no guard; both retry what can still succeed. A client made by `with` keeps
// its parent's signal, limits and write fences. Every informer comes from an `InformerCache`.

export {};
