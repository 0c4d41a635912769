// The page's only import from the server's code.
export type * from '../../src/ui/api/types.ts';
