// The types that a controller's objects get from their kind.

import type { Schema } from '../../objects/crd.ts';
import type { ObjectMeta } from '../../objects/types.ts';

/** A kind of object. The zod schemas give its objects their types. For a type that you already have, use `z.custom<T>()`. */
export interface Kind {
  readonly apiVersion: string;
  readonly kind: string;
  /** The resource name, for the generated CRD and roles. Needed only if it is not the regular plural of `kind`. */
  readonly plural?: string;
  readonly spec?: Schema;
  readonly status?: Schema;
}

type Fields = Record<string, unknown>;
type Read<S> = S extends Schema<unknown, infer Output> ? Output : Fields;
type Written<S> = S extends Schema<infer Input, unknown> ? Input : Fields;
type SchemaOf<K, Part extends string> = K extends Record<Part, infer S> ? S : undefined;

/** An object as it is in the cluster. */
export type Live<K extends Kind> = {
  apiVersion: K['apiVersion'];
  kind: K['kind'];
  metadata: ObjectMeta;
  status?: Partial<Read<SchemaOf<K, 'status'>>>;
  data?: Record<string, string>;
  [field: string]: unknown;
} & (K extends { spec: infer S } ? { spec: Read<S> } : { spec?: Fields });

/** A child as a hook wants it to be. The default namespace is the parent's. */
export interface Desired<K extends Kind> {
  apiVersion: K['apiVersion'];
  kind: K['kind'];
  metadata: Pick<ObjectMeta, 'name' | 'namespace' | 'labels' | 'annotations' | 'finalizers'>;
  spec?: Written<SchemaOf<K, 'spec'>>;
  [field: string]: unknown;
}

/** A status as a hook returns it. */
export type DesiredStatus<K extends Kind> = Written<SchemaOf<K, 'status'>>;
