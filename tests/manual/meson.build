foreach check : ['quotes', 'lists']
  test('manual ' + check, find_program('run'), args: check, suite: 'manual')
endforeach
