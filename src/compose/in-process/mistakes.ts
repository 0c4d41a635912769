// Checks the children that a hook returns against the types of their kinds. Nothing here exists at run time.
//
// A return type would not do. The compiler looks for misspelt fields only where a function declares its own return
// type, and a return type would refuse what hooks rightly return: an `unknown` that is passed on from the parent, a
// `string` in place of an enum, a readonly array. So the result is inferred, and only what is surely wrong is reported.

import type { Kinds, TypeIn, Without } from '../../objects/kinds.ts';
import type { Kind } from './kinds.ts';

type Scalar = string | number | boolean | bigint;
type Present<T> = Exclude<T, null | undefined>;
type Below<Path extends string, Field> = `${Path}.${Field & (string | number)}`;

/** Whether some value of the type `Given` is `Wanted`. Go takes an empty string for an unset enum. */
type Fits<Given, Wanted> = [(Given extends bigint ? number : Given) & Wanted] extends [never]
  ? [Given, Wanted & string] extends ['', infer Text]
    ? [Text] extends [never]
      ? false
      : true
    : false
  : true;

type Described<T> = T extends string
  ? string extends T
    ? 'a string'
    : `'${T}'`
  : T extends number | bigint
    ? 'a number'
    : T extends boolean
      ? 'a boolean'
      : T extends readonly unknown[]
        ? 'a list'
        : 'an object';

/** A sentence for each mistake, or `never`. It goes down `Wanted`, so a recursive `Given` comes to an end. */
type MistakesIn<Given, Wanted, Path extends string> = unknown extends Given | Wanted
  ? never
  : [Given] extends [never]
    ? never
    : true extends MayBe<Given, Wanted>
      ? MistakesBelow<Given, Wanted, Path>
      : `${Path} cannot be ${Described<Given>}`;

/** One member of a union is enough, since the hook may know more than its types say. */
type MayBe<Given, Wanted> = Given extends Scalar
  ? Fits<Given, Extract<Wanted, Scalar>>
  : Given extends readonly unknown[]
    ? [Extract<Wanted, readonly unknown[]>] extends [never]
      ? false
      : true
    : keyof Given extends never
      ? true
      : Given extends { toJSON(): unknown }
        ? true
        : [Exclude<Wanted, Scalar | readonly unknown[]>] extends [never]
          ? false
          : true;

type MistakesBelow<Given, Wanted, Path extends string> = Given extends Scalar | { toJSON(): unknown }
  ? never
  : Given extends readonly (infer Item)[]
    ? Wanted extends readonly (infer WantedItem)[]
      ? MistakesIn<Present<Item>, Present<WantedItem>, `${Path}[]`>
      : never
    : Wanted extends Scalar | readonly unknown[]
      ? never
      : { [Field in keyof Given]-?: MistakesAt<Given[Field], Wanted, Field, Path> }[keyof Given];

type MistakesAt<Value, Wanted, Field, Path extends string> = string extends Field
  ? never
  : Field extends keyof Wanted
    ? MistakesIn<Present<Value>, Present<Wanted[Field]>, Below<Path, Field>>
    : [Value] extends [undefined]
      ? never
      : `${Below<Path, Field>} is not a field`;

/** A schema that the controller gives for a part takes the place of the kind's type. */
type WantedOf<Typed, Declared, Part extends string> = unknown extends Typed
  ? unknown
  : [Extract<Declared, Record<Part, unknown>>] extends [never]
    ? Typed
    : Without<Typed, Part> & Record<Part, unknown>;

type MistakesOf<Given, Declared, Part extends string> = Given extends {
  apiVersion: infer ApiVersion;
  kind: infer Name extends string;
}
  ? MistakesIn<
      Given,
      WantedOf<TypeIn<Kinds, ApiVersion, Name>, Extract<Declared, { apiVersion: ApiVersion; kind: Name }>, Part>,
      Name
    >
  : never;

type MistakesOfResult<Result, P extends Kind, C> =
  | (Result extends { children?: readonly (infer Child)[] | undefined } ? MistakesOf<Child, C[keyof C], 'spec'> : never)
  | (Result extends { status: infer Status }
      ? MistakesOf<{ apiVersion: P['apiVersion']; kind: P['kind']; status: Status }, P, 'status'>
      : never);

/** No hook is of this type, so the compiler prints it. */
interface WrongResult<Mistake> {
  readonly mistake: Mistake;
}

export interface NoMistakes {
  readonly found: { readonly any?: false };
}

/**
 * In a generic function the mistakes cannot be worked out, and the hook must pass. There, a type that is mapped over
 * them has no members. `Clean` is always `NoMistakes`: as a parameter, it puts the comparison off until the call.
 */
type Verdict<Mistakes, Clean> = { found: { [_ in Mistakes extends string ? 'any' : never]: true } } extends Clean
  ? unknown
  : WrongResult<Mistakes>;

/** `CheckedHooks` infers a result as `const`, so its lists are readonly even where a schema has them as mutable. */
export type AsInferred<Result> = Result | NoInfer<DeepReadonly<Result>>;

type DeepReadonly<T> = T extends object ? { readonly [Field in keyof T]: DeepReadonly<T[Field]> } : T;

/** Infers what the hooks return, and makes a hook that returns a wrong child an error. */
export interface CheckedHooks<Request, P extends Kind, C, Synced, Finalized, Clean> {
  readonly sync: ((request: Request) => Synced | Promise<Synced>) & Verdict<MistakesOfResult<Synced, P, C>, Clean>;
  readonly finalize?: ((request: Request) => Finalized | Promise<Finalized>) &
    Verdict<MistakesOfResult<Finalized, P, C>, Clean>;
}
