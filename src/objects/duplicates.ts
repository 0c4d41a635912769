import { equal, omit } from './data/values.ts';
import type { KubeObject } from './types.ts';
import { COMPONENT_ANNOTATION, COMPONENT_NEEDS_ANNOTATION } from './well-known.ts';

/** Whether two declarations of one object say the same. They may come from different components. */
export function isSameDeclaration(a: KubeObject, b: KubeObject): boolean {
  const contentOf = ({ metadata, ...object }: KubeObject): unknown => {
    const annotations = omit({ ...metadata.annotations }, [COMPONENT_ANNOTATION, COMPONENT_NEEDS_ANNOTATION]);
    return { ...object, metadata: { ...metadata, namespace: '', annotations } };
  };
  return equal(contentOf(a), contentOf(b));
}
