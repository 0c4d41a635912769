import { isMap, own, stringAt } from '../objects/data/values.ts';
import { kindKeyOf } from '../objects/identity.ts';
import { ROLLING_KINDS } from '../objects/pods.ts';
import type { KubeObject } from '../objects/types.ts';
import { KEEP_ANNOTATION, RESTART_ANNOTATION } from '../objects/well-known.ts';
import type { SourceContext } from './context.ts';

type AnnotationOptions = Pick<SourceContext, 'annotations' | 'restartOnConfigChange'>;

/** Part of a document's cache key: the same text with other annotations gives other objects. */
export function annotationsCacheKey({ annotations, restartOnConfigChange }: AnnotationOptions): string {
  return annotations || restartOnConfigChange ? JSON.stringify([annotations, restartOnConfigChange]) : '';
}

/** Adds a component's annotations to a freshly loaded object. A malformed object is left for validation. */
export function addAnnotations(object: object, { annotations, restartOnConfigChange }: AnnotationOptions): void {
  const metadata = own(object, 'metadata');
  const written = own(metadata, 'annotations') ?? {};
  if (!isMap(metadata) || !isMap(written)) return;
  const restarts =
    restartOnConfigChange && stringAt(object, 'apiVersion') && ROLLING_KINDS.includes(kindKeyOf(object as KubeObject));
  const isKeptByHelm = /^\s*keep\s*$/i.test(String(written['helm.sh/resource-policy']));
  if (!annotations && !restarts && !isKeptByHelm) return;
  metadata.annotations = {
    ...(restarts && { [RESTART_ANNOTATION]: 'true' }),
    ...(isKeptByHelm && { [KEEP_ANNOTATION]: 'true' }),
    ...written,
    ...annotations,
  };
}
