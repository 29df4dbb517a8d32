foreach check : ['quotes', 'links', 'lists', 'layers']
  test('manual ' + check, find_program('run'), args: check, suite: 'manual')
endforeach
