import type { ObjectRef } from '../api/types.ts';
import { visible } from '../lib/text.ts';

/** The namespace is left out if it is `home`. */
export function ObjectName({
  object: { kind, namespace, name },
  home,
}: {
  object: ObjectRef;
  home?: string | undefined;
}) {
  return (
    <span class="object-name">
      <span class="muted">{kind}</span> {namespace && namespace !== home && <span class="muted">{namespace}/</span>}
      <b>{visible(name)}</b>
    </span>
  );
}
