// Babel plugins for jiti's compiler: one follows a tsconfig's `paths`, and one notes where each object is written.

/** As much of Babel's syntax tree as is read here. */
interface SyntaxNode {
  type: string;
  loc?: { start: { line: number } };
  name?: string;
  value?: unknown;
  computed?: boolean;
  key?: SyntaxNode;
  source?: SyntaxNode | null;
  callee?: SyntaxNode;
  expression?: SyntaxNode;
  arguments?: SyntaxNode[];
  properties?: SyntaxNode[];
  elements?: (SyntaxNode | null)[];
}

interface NodePath {
  readonly node: SyntaxNode;
  replaceWith(node: SyntaxNode): void;
  traverse(visitor: Readonly<Record<string, (path: NodePath) => void>>): void;
}

interface Babel {
  readonly template: { readonly expression: { ast(code: string): SyntaxNode } };
}

type Plugin = (babel: Babel) => { readonly visitor: { Program(program: NodePath): void } };

/** The line of a value, and of the fields and items that are written out in it. */
export interface LineTree {
  readonly line: number;
  readonly inner: ReadonlyMap<string | number, LineTree>;
}

/** Compiled modules call this global with an object, its file and the number from `onLiteral`. It returns the object. */
export const NOTE_OBJECT = '__trueupNoteObject';

/** Replaces the name in each import for which `aliasOf` has a file. */
export function aliasPlugin(aliasOf: (name: string) => string | undefined): Plugin {
  const replace = (name: SyntaxNode | null | undefined): void => {
    const file = name?.type === 'StringLiteral' && aliasOf(String(name.value));
    if (file) name.value = file;
  };
  return overProgram(() => ({
    'ImportDeclaration|ExportNamedDeclaration|ExportAllDeclaration|ImportExpression': ({ node }) =>
      replace(node.source),
    TSExternalModuleReference: ({ node }) => replace(node.expression),
    CallExpression: ({ node }) => {
      if (node.callee?.type === 'Import' || node.callee?.name === 'require') replace(node.arguments?.[0]);
    },
  }));
}

/** Passes each literal that may be a Kubernetes object through `NOTE_OBJECT`. */
export function literalPlugin(file: string, onLiteral: (lines: LineTree) => number): Plugin {
  const seen = new WeakSet<SyntaxNode>();
  return overProgram(({ template }) => ({
    ObjectExpression: (path) => {
      const { node } = path;
      if (seen.has(node) || !node.loc || !mayBeObject(node)) return;
      seen.add(node);
      // A function that is turned into text and run elsewhere has no such global, and `Object` returns its argument.
      const place = `${JSON.stringify(file)}, ${onLiteral(linesOf(node))}`;
      const call = template.expression.ast(`(globalThis.${NOTE_OBJECT} ?? Object)(${place})`);
      call.arguments?.unshift(node);
      path.replaceWith(call);
    },
  }));
}

/** A pass of its own, before jiti's plugins have rewritten anything. */
function overProgram(visitorOf: (babel: Babel) => Parameters<NodePath['traverse']>[0]): Plugin {
  return (babel) => ({ visitor: { Program: (program) => program.traverse(visitorOf(babel)) } });
}

function mayBeObject({ properties = [] }: SyntaxNode): boolean {
  const has = (...keys: string[]): boolean => properties.some((property) => keys.includes(keyOf(property) ?? ''));
  const isCopy = properties.some(isSpread) && has('spec', 'data');
  return has('metadata') || (has('apiVersion') && has('kind')) || isCopy;
}

function linesOf(node: SyntaxNode, line = node.loc?.start.line ?? 0): LineTree {
  if (node.type === 'TSAsExpression' || node.type === 'TSSatisfiesExpression')
    return linesOf(node.expression as SyntaxNode, line);
  const { properties = [], elements = [] } = node;
  // A spread may override the fields before it, and moves the items after it.
  const fields = properties.slice(properties.findLastIndex(isSpread) + 1).flatMap((property) => {
    const [key, value] = [keyOf(property), property.value as SyntaxNode | undefined];
    return key !== undefined && value ? [[key, linesOf(value, property.loc?.start.line)] as const] : [];
  });
  const items = (elements.some(isSpread) ? elements.slice(0, elements.findIndex(isSpread)) : elements).flatMap(
    (item, index) => (item ? [[index, linesOf(item)] as const] : []),
  );
  return { line, inner: new Map<string | number, LineTree>([...fields, ...items]) };
}

function keyOf({ key, computed }: SyntaxNode): string | undefined {
  return key && !computed ? (key.name ?? String(key.value)) : undefined;
}

function isSpread(node: SyntaxNode | null): boolean {
  return node?.type === 'SpreadElement';
}
