<sbml xmlns='http://www.sbml.org/sbml/level3/version2/core' level='3' version='2'><model id='m'>
<listOfParameters><parameter id='y'/></listOfParameters>
<listOfRules><assignmentRule variable='y'><math xmlns='http://www.w3.org/1998/Math/MathML'><apply><csymbol definitionURL='http://www.sbml.org/sbml/symbols/delay'>s</csymbol><csymbol definitionURL='http://www.sbml.org/sbml/symbols/time'>s</csymbol><cn>1.5</cn></apply></math></assignmentRule></listOfRules></model></sbml>
