// Local control planes for trying and testing: a real etcd, API server and controller manager, and a simulated node
// that runs no container. It installs the programs if they are missing.
//
// Everything listens on loopback, and outlives the command. The sandbox has its own kubeconfig, apart from the user's.

export { Sandbox } from './sandbox.ts';
