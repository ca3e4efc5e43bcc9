import js from '@eslint/js';
import typescript from 'typescript-eslint';

export default typescript.config(
  // The preview's packages are large, so the check does not install them and cannot resolve their types.
  { ignores: ['preview', 'eslint.config.js'] },
  js.configs.recommended,
  typescript.configs.strictTypeChecked,
  {
    languageOptions: { parserOptions: { projectService: true } },
    rules: { '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }] },
  },
);
