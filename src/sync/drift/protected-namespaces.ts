import { isMarkedProtected } from '../../engine/index.ts';
import { InformerCache } from '../../kube/informer-cache.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import type { SharedInformer } from '../../kube/shared-informer.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { SyncContext } from '../context.ts';

/** Watches each Namespace whose `trueup.dev/protect` annotation blocks a write, until the annotation is removed. */
export class ProtectedNamespaces {
  readonly #cache: InformerCache;

  constructor({ runtime, client }: SyncContext, onLifted: (namespace: string) => void) {
    const nameOf = ({ options }: SharedInformer): { name: string } => ({ name: options.name ?? '' });
    const check = (informer: SharedInformer, namespace: KubeObject | undefined): void => {
      if (isMarkedProtected(namespace?.metadata) || !this.#cache.informers().includes(informer)) return;
      this.#cache.release(informer);
      onLifted(nameOf(informer).name);
    };
    // A Role can grant `get` on its own Namespace but not `watch`. So a failed watch does not count against the
    // process's health, and each failure is followed by a read.
    const onError = (_: unknown, informer: SharedInformer): void =>
      void client.get(NAMESPACES, nameOf(informer), { metadataOnly: true }).then(
        (namespace) => check(informer, namespace),
        () => {},
      );
    this.#cache = new InformerCache(
      client,
      {
        onChange: (namespace, _, informer) => check(informer, namespace),
        onSync: (informer) => check(informer, informer.get(nameOf(informer))),
        onError,
      },
      runtime.informerPool,
    );
  }

  watch(name: string): void {
    this.#cache.informerFor(NAMESPACES, { name, metadataOnly: true });
  }
}
