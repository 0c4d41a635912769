// Runs controllers: each turns a parent object into children by calling a hook, which is a webhook under
// Metacontroller's contract or a TypeScript function in this process. "Parent" here is always the object that a
// controller reconciles, never an ApplySet's Secret.
//
// `in-process/` and `metacontroller/` make a `ControllerDefinition`. The `ControllerManager` runs a `ParentController`
// for each, whose informers feed a work queue of parents; `reconcile/` is one sync of one parent, and `hooks/` is the call.
// `admission/` serves `validate` and `mutate` as webhooks.
//
// Everything is read from shared informers, so a parent at rest costs no request. Everything is written through the
// engine's `ResourceManager`, under the same guards as an apply. A faulty response from a hook deletes nothing, and
// no problem or event holds a value of a Secret.

export type { RenderedCall } from './admission/render.ts';
export { controllerManifests } from './install.ts';
export { renderChildren } from './render.ts';
export { controllerService } from './run.ts';
export { METACONTROLLER_LEASE } from './service.ts';
